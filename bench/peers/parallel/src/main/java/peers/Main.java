package peers;

import bench.v1.Bench.Order;
import io.confluent.parallelconsumer.PCRetriableException;
import io.confluent.parallelconsumer.ParallelConsumerOptions;
import io.confluent.parallelconsumer.ParallelConsumerOptions.CommitMode;
import io.confluent.parallelconsumer.ParallelConsumerOptions.ProcessingOrder;
import io.confluent.parallelconsumer.ParallelStreamProcessor;
import io.confluent.parallelconsumer.RecordContext;
import java.time.Duration;
import java.util.List;
import java.util.Map;
import org.apache.kafka.clients.consumer.KafkaConsumer;
import org.apache.kafka.clients.producer.KafkaProducer;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.serialization.ByteArraySerializer;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;

/** The pipeline on Confluent's Parallel Consumer, in key order. */
public final class Main {
  private Main() {}

  public static void main(String[] args) throws InterruptedException {
    Job job = Job.fromProperties();
    Billing billing = new Billing(job);
    ParallelStreamProcessor<byte[], byte[]> processor = ParallelStreamProcessor.createEosStreamProcessor(options(job));
    processor.subscribe(List.of(job.input()));
    processor.pollAndProduceMany(orders -> orders.stream().map(order -> charge(billing, order)).toList());
    Lifetime.serve(processor::closeDontDrainFirst);
  }

  private static ProducerRecord<byte[], byte[]> charge(Billing billing, RecordContext<byte[], byte[]> record) {
    Order order = billing.decode(record.headers(), record.value());
    if (!billing.callBank(order, record.getNumberOfFailedAttempts() == 0)) {
      throw new PCRetriableException("the bank declined");
    }
    return billing.reply(record.getConsumerRecord(), Billing.payment(order));
  }

  private static ParallelConsumerOptions<byte[], byte[]> options(Job job) {
    Map<String, Object> consumer = job.consumerSettings();
    consumer.put("group.id", job.group());
    consumer.put("enable.auto.commit", false);
    Map<String, Object> producer = job.producerSettings();
    var options = ParallelConsumerOptions.<byte[], byte[]>builder()
        .ordering(ProcessingOrder.KEY)
        .retryDelayProvider(record -> Billing.BACKOFF);
    if (job.transactional()) {
      producer.put("transactional.id", job.group());
      options.commitMode(CommitMode.PERIODIC_TRANSACTIONAL_PRODUCER);
    }
    if (job.workers() > 0) {
      options.maxConcurrency(job.workers());
    } else if (job.tuned()) {
      options.maxConcurrency(64);
    }
    if (job.tuned()) {
      options.batchSize(batchSize(job));
      if (job.transactional()) {
        options.allowEagerProcessingDuringTransactionCommit(true);
        options.commitInterval(Duration.ofMillis(job.live() ? 10 : 500));
      }
    }
    return options
        .consumer(new KafkaConsumer<>(consumer, new ByteArrayDeserializer(), new ByteArrayDeserializer()))
        .producer(new KafkaProducer<>(producer, new ByteArraySerializer(), new ByteArraySerializer()))
        .build();
  }

  /** A worker waits for its call's outputs to be acknowledged, and a batch shares that wait. But it also fails as one. */
  private static int batchSize(Job job) {
    if (job.live() || job.hiccupEvery() > 0) {
      return 1;
    }
    return job.computes() ? 100 : 10;
  }
}
