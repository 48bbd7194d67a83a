package peers;

import java.util.Properties;
import org.apache.kafka.common.header.internals.RecordHeaders;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import org.apache.kafka.streams.kstream.Consumed;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.processor.api.ContextualProcessor;
import org.apache.kafka.streams.processor.api.Record;

/** The pipeline on Kafka Streams. */
public final class Main {
  private Main() {}

  public static void main(String[] args) throws InterruptedException {
    Job job = Job.fromProperties();
    Billing billing = new Billing(job);
    StreamsBuilder builder = new StreamsBuilder();
    builder.stream(job.input(), Consumed.with(Serdes.ByteArray(), Serdes.ByteArray()))
        .process(() -> new Charge(billing))
        .to(job.output(), Produced.with(Serdes.ByteArray(), Serdes.ByteArray()));

    KafkaStreams streams = new KafkaStreams(builder.build(), settings(job));
    streams.setUncaughtExceptionHandler(cause -> {
      Lifetime.fail(cause);
      return StreamThreadExceptionResponse.SHUTDOWN_CLIENT;
    });
    streams.start();
    Lifetime.serve(streams::close);
  }

  private static Properties settings(Job job) {
    Properties settings = new Properties();
    settings.put(StreamsConfig.BOOTSTRAP_SERVERS_CONFIG, job.brokers());
    settings.put(StreamsConfig.APPLICATION_ID_CONFIG, job.group());
    settings.put(StreamsConfig.NUM_STREAM_THREADS_CONFIG, job.threads());
    job.consumerSettings().forEach((name, value) -> settings.put(StreamsConfig.consumerPrefix(name), value));
    job.producerSettings().forEach((name, value) -> settings.put(StreamsConfig.producerPrefix(name), value));
    // Streams pauses a partition that has over 1,000 records buffered, so its own poll size stays.
    settings.remove(StreamsConfig.consumerPrefix("max.poll.records"));
    if (job.transactional()) {
      settings.put(StreamsConfig.PROCESSING_GUARANTEE_CONFIG, StreamsConfig.EXACTLY_ONCE_V2);
      if (job.tuned() && job.live()) {
        settings.put(StreamsConfig.COMMIT_INTERVAL_MS_CONFIG, 10);
      }
    }
    return settings;
  }

  private static final class Charge extends ContextualProcessor<byte[], byte[], byte[], byte[]> {
    private final Billing billing;

    Charge(Billing billing) {
      this.billing = billing;
    }

    @Override
    public void process(Record<byte[], byte[]> order) {
      byte[] payment = billing.charge(order.headers(), order.value());
      context().forward(new Record<>(order.key(), payment, order.timestamp(), new RecordHeaders(billing.headers())));
    }
  }
}
