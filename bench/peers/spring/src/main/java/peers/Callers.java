package peers;

import static java.nio.charset.StandardCharsets.UTF_8;

import bench.v1.Bench.Payment;
import bench.v1.Bench.Receipt;
import java.util.List;
import java.util.concurrent.Semaphore;
import java.util.concurrent.atomic.AtomicLong;
import java.util.stream.Stream;
import org.apache.kafka.clients.producer.ProducerRecord;
import org.apache.kafka.common.header.Header;
import org.springframework.kafka.core.KafkaTemplate;

/** Threads that each publish one sale after another, as workload.Sale makes them, in a transaction each. */
final class Callers implements AutoCloseable {
  /** The template makes a producer for each caller under way, so the tuned program bounds those. */
  private static final int TUNED_PRODUCERS = 64;
  private static final int KEYS = Integer.getInteger("job.keys");
  private static final List<Header> PAYMENT = Billing.typeHeader("bench.v1.Payment");
  private static final List<Header> RECEIPT = Billing.typeHeader("bench.v1.Receipt");

  private final Job job;
  private final KafkaTemplate<byte[], byte[]> template;
  private final Semaphore producers;
  private final AtomicLong next = new AtomicLong();
  private final List<Thread> threads;

  Callers(Job job, KafkaTemplate<byte[], byte[]> template) {
    this.job = job;
    this.template = template;
    producers = new Semaphore(job.tuned() ? TUNED_PRODUCERS : job.callers());
    threads = Stream.generate(() -> new Thread(this::call)).limit(job.callers()).toList();
    Thread.setDefaultUncaughtExceptionHandler((thread, cause) -> Lifetime.fail(cause));
    threads.forEach(Thread::start);
  }

  private void call() {
    while (!Lifetime.stopping()) {
      producers.acquireUninterruptibly();
      publish(next.getAndIncrement());
      producers.release();
    }
  }

  private void publish(long sequence) {
    String customer = "customer-" + sequence % KEYS;
    String order = "order-" + sequence;
    byte[] key = customer.getBytes(UTF_8);
    byte[] payment = Payment.newBuilder().setSequence(sequence).setOrderId(order).setCustomerId(customer).build().toByteArray();
    byte[] receipt = Receipt.newBuilder().setSequence(sequence).setOrderId(order).setCustomerId(customer).build().toByteArray();
    template.executeInTransaction(transaction -> {
      transaction.send(new ProducerRecord<>(job.output(), null, key, payment, PAYMENT));
      return transaction.send(new ProducerRecord<>(job.receipts(), null, key, receipt, RECEIPT));
    });
  }

  @Override
  public void close() throws InterruptedException {
    for (Thread thread : threads) {
      thread.join();
    }
    System.out.println("{\"msg\":\"sales published\",\"sequence\":" + next.get() + "}");
  }
}
