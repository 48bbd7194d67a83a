package peers;

import static java.nio.charset.StandardCharsets.UTF_8;

import bench.v1.Bench.LineItem;
import bench.v1.Bench.Order;
import bench.v1.Bench.Payment;
import com.google.protobuf.InvalidProtocolBufferException;
import java.io.UncheckedIOException;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import org.apache.kafka.clients.consumer.ConsumerRecord;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.header.Header;
import org.apache.kafka.common.header.Headers;
import org.apache.kafka.common.header.internals.RecordHeader;

/** The handler's work, as the Go package workload defines it. */
final class Billing {
  static final Duration BACKOFF = Duration.ofSeconds(1);

  private static final String TYPE_HEADER = "kpipe-type";
  private static final byte[] ORDER_TYPE = "bench.v1.Order".getBytes(UTF_8);

  private final Job job;
  private final List<Header> headers;

  Billing(Job job) {
    this.job = job;
    headers = job.untyped() ? List.of() : typeHeader("bench.v1.Payment");
  }

  static List<Header> typeHeader(String type) {
    return List.of(new RecordHeader(TYPE_HEADER, type.getBytes(UTF_8)));
  }

  /** A payment's headers. */
  List<Header> headers() {
    return headers;
  }

  Order decode(Headers headers, byte[] value) {
    if (!job.untyped()) {
      Header type = headers.lastHeader(TYPE_HEADER);
      if (type == null || !Arrays.equals(type.value(), ORDER_TYPE)) {
        throw new IllegalArgumentException("not an order");
      }
    }
    try {
      return Order.parseFrom(value);
    } catch (InvalidProtocolBufferException e) {
      throw new UncheckedIOException(e);
    }
  }

  /** Waits as the job says, and reports whether the call succeeded. */
  boolean callBank(Order order, boolean firstAttempt) {
    Lifetime.pause(job.waiting());
    return !(firstAttempt && job.hiccupEvery() > 0 && order.getSequence() % job.hiccupEvery() == 0);
  }

  /** Returns an order's payment. It retries in place, which keeps the order of keys at the least cost. */
  byte[] charge(Headers headers, byte[] value) {
    Order order = decode(headers, value);
    for (boolean first = true; !callBank(order, first); first = false) {
      Lifetime.pause(BACKOFF);
    }
    return payment(order);
  }

  static byte[] payment(Order order) {
    long cents = 0;
    for (LineItem item : order.getItemsList()) {
      cents += item.getQuantity() * item.getUnitCents();
    }
    return Payment.newBuilder()
        .setSequence(order.getSequence()).setOrderId(order.getOrderId()).setCustomerId(order.getCustomerId())
        .setCurrency(order.getCurrency()).setCents(cents)
        .build().toByteArray();
  }

  ProducerRecord<byte[], byte[]> reply(ConsumerRecord<byte[], byte[]> order, byte[] payment) {
    return new ProducerRecord<>(job.output(), null, order.key(), payment, headers);
  }
}
