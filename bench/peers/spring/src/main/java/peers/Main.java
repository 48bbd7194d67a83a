package peers;

import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.springframework.kafka.core.DefaultKafkaConsumerFactory;
import org.springframework.kafka.core.DefaultKafkaProducerFactory;
import org.springframework.kafka.core.KafkaTemplate;
import org.springframework.kafka.listener.BatchMessageListener;
import org.springframework.kafka.listener.ConcurrentMessageListenerContainer;
import org.springframework.kafka.listener.ContainerProperties;
import org.springframework.kafka.listener.MessageListener;
import org.springframework.kafka.support.SendResult;
import org.springframework.kafka.transaction.KafkaTransactionManager;

/** The pipeline on Spring Kafka: a record listener at its defaults, or a tuned batch listener. */
public final class Main {
  private final Job job = Job.fromProperties();
  private final Billing billing = new Billing(job);
  private final DefaultKafkaProducerFactory<byte[], byte[]> producers =
      new DefaultKafkaProducerFactory<>(job.producerSettings(), new ByteArraySerializer(), new ByteArraySerializer());
  private final KafkaTemplate<byte[], byte[]> template;

  private Main() {
    if (job.transactional()) {
      producers.setTransactionIdPrefix(job.group() + "-");
    }
    template = new KafkaTemplate<>(producers);
  }

  public static void main(String[] args) throws InterruptedException {
    Main main = new Main();
    Lifetime.serve(main.job.callers() > 0 ? new Callers(main.job, main.template) : main.listen());
  }

  private AutoCloseable listen() {
    ContainerProperties properties = new ContainerProperties(job.input());
    properties.setGroupId(job.group());
    properties.setStopImmediate(true); // or stopping would take a transaction for each record left of the poll
    if (job.transactional()) {
      properties.setKafkaAwareTransactionManager(new KafkaTransactionManager<>(producers));
    }
    if (job.tuned()) {
      properties.setMessageListener((BatchMessageListener<byte[], byte[]>) this::chargeAll);
    } else {
      properties.setMessageListener((MessageListener<byte[], byte[]>) this::charge);
    }

    Map<String, Object> settings = job.consumerSettings();
    var consumers = new DefaultKafkaConsumerFactory<>(settings, new ByteArrayDeserializer(), new ByteArrayDeserializer());
    var container = new ConcurrentMessageListenerContainer<>(consumers, properties);
    container.setConcurrency(job.threads());
    container.start();
    return () -> {
      container.stop();
      producers.destroy();
    };
  }

  private CompletableFuture<SendResult<byte[], byte[]>> charge(ConsumerRecord<byte[], byte[]> order) {
    return template.send(billing.reply(order, billing.charge(order.headers(), order.value())));
  }

  /** Returns, and so lets the offsets be committed, only once the payments are safe. */
  private void chargeAll(List<ConsumerRecord<byte[], byte[]>> orders) {
    if (job.transactional()) {
      orders.forEach(this::charge);
      return;
    }
    var sends = new ArrayList<CompletableFuture<SendResult<byte[], byte[]>>>(orders.size());
    orders.forEach(order -> sends.add(charge(order)));
    template.flush();
    sends.forEach(CompletableFuture::join);
  }
}
