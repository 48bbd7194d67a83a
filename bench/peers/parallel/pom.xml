<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>kpipe.bench</groupId>
    <artifactId>peers</artifactId>
    <version>0</version>
  </parent>
  <artifactId>parallel</artifactId>

  <properties>
    <!-- Parallel Consumer handles nothing on the 4.x clients. -->
    <kafka.version>3.9.1</kafka.version>
  </properties>

  <dependencies>
    <dependency>
      <groupId>kpipe.bench</groupId>
      <artifactId>common</artifactId>
      <version>0</version>
    </dependency>
    <dependency>
      <groupId>io.confluent.parallelconsumer</groupId>
      <artifactId>parallel-consumer-core</artifactId>
      <version>0.5.3.3</version>
    </dependency>
  </dependencies>
</project>
