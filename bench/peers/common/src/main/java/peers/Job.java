package peers;

import java.time.Duration;
import java.util.HashMap;
import java.util.Map;
import java.util.Objects;

/** What the harness asks of a peer, in system properties. The fields are those of workload.Job. */
record Job(
    String brokers, String group, String input, String output, String receipts,
    boolean transactional, boolean untyped, Duration waiting, int workers, int hiccupEvery,
    int callers, boolean tuned, boolean live) {

  static Job fromProperties() {
    return new Job(
        text("brokers"), text("group"), text("input"), text("output"), text("receipts"),
        flag("transactional"), flag("untyped"), Duration.parse(text("wait")), number("workers"), number("hiccupEvery"),
        number("callers"), flag("tuned"), flag("live"));
  }

  private static String text(String name) {
    return Objects.requireNonNull(System.getProperty("job." + name), "no job." + name + ": the harness in bench/ starts this program");
  }

  private static boolean flag(String name) {
    return Boolean.parseBoolean(text(name));
  }

  private static int number(String name) {
    return Integer.parseInt(text(name));
  }

  /** Whether the job is a backlog for a handler that does not wait. */
  boolean computes() {
    return waiting.isZero() && !live && callers == 0;
  }

  /** The threads of a peer that gives a partition to one: a core each, or a partition each if the handler waits. */
  int threads() {
    if (!tuned) {
      return 1;
    }
    return waiting.isZero() ? Runtime.getRuntime().availableProcessors() : Integer.parseInt(text("partitions"));
  }

  Map<String, Object> consumerSettings() {
    Map<String, Object> settings = new HashMap<>(Map.of("bootstrap.servers", brokers, "auto.offset.reset", "earliest"));
    if (tuned || transactional) {
      settings.put("isolation.level", "read_committed");
    }
    if (tuned && computes()) {
      settings.put("max.poll.records", 10_000);
    }
    return settings;
  }

  /** Idempotence, acks=all and murmur2 are the client's defaults. */
  Map<String, Object> producerSettings() {
    Map<String, Object> settings = new HashMap<>(Map.of("bootstrap.servers", brokers));
    if (tuned && (live || callers > 0)) {
      settings.put("linger.ms", 0);
      settings.put("retry.backoff.ms", 2); // a transaction may find the last one still ending
    } else if (tuned) {
      settings.put("batch.size", 262_144);
    }
    return settings;
  }
}
