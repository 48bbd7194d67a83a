package peers;

import java.time.Duration;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.locks.LockSupport;

/** Runs a peer until SIGTERM, and then ends the process with 0 if the peer closes cleanly. */
final class Lifetime {
  private static volatile boolean stopping;

  private Lifetime() {}

  static boolean stopping() {
    return stopping;
  }

  /** Never returns. */
  static void serve(AutoCloseable peer) throws InterruptedException {
    Runtime.getRuntime().addShutdownHook(new Thread(() -> {
      stopping = true;
      try {
        peer.close();
      } catch (Exception e) {
        fail(e);
      }
      Runtime.getRuntime().halt(0);
    }));
    new CountDownLatch(1).await();
  }

  static void fail(Throwable cause) {
    cause.printStackTrace();
    Runtime.getRuntime().halt(1);
  }

  /** Sleeps, but not after SIGTERM: nothing is timed then, and a whole poll may be left to finish. */
  static void pause(Duration time) {
    if (time.isZero()) {
      return;
    }
    long end = System.nanoTime() + time.toNanos();
    for (long left = time.toNanos(); left > 0 && !stopping; left = end - System.nanoTime()) {
      LockSupport.parkNanos(left);
    }
  }
}
