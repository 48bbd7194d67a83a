<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <parent>
    <groupId>kpipe.bench</groupId>
    <artifactId>peers</artifactId>
    <version>0</version>
  </parent>
  <artifactId>spring</artifactId>

  <dependencies>
    <dependency>
      <groupId>kpipe.bench</groupId>
      <artifactId>common</artifactId>
      <version>0</version>
    </dependency>
    <dependency>
      <groupId>org.springframework.kafka</groupId>
      <artifactId>spring-kafka</artifactId>
      <version>4.2.0</version>
    </dependency>
  </dependencies>
</project>
