<?xml version="1.0" encoding="UTF-8"?>
<project xmlns="http://maven.apache.org/POM/4.0.0">
  <modelVersion>4.0.0</modelVersion>
  <groupId>klamm</groupId>
  <artifactId>klamm-junit</artifactId>
  <version>0.1.0</version>
  <description>An in-memory Kafka cluster for JUnit tests, that you can break on purpose</description>
  <licenses>
    <license><name>MIT OR Apache-2.0</name></license>
  </licenses>

  <properties>
    <maven.compiler.release>17</maven.compiler.release>
    <project.build.sourceEncoding>UTF-8</project.build.sourceEncoding>
    <klamm.root>${project.basedir}/../..</klamm.root>
  </properties>

  <dependencies>
    <dependency>
      <groupId>org.junit.jupiter</groupId>
      <artifactId>junit-jupiter-api</artifactId>
      <version>5.10.2</version>
      <!-- The user's own version counts. -->
      <scope>provided</scope>
    </dependency>
  </dependencies>

  <build>
    <resources>
      <resource>
        <directory>${klamm.root}</directory>
        <includes><include>LICENSE</include></includes>
        <targetPath>META-INF</targetPath>
      </resource>
    </resources>
    <plugins>
      <plugin>
        <artifactId>maven-resources-plugin</artifactId>
        <version>3.3.1</version>
      </plugin>
      <plugin>
        <artifactId>maven-compiler-plugin</artifactId>
        <version>3.13.0</version>
        <configuration>
          <failOnWarning>true</failOnWarning>
          <compilerArgs>
            <arg>-Xlint:all</arg>
            <arg>-Xdoclint:all,-missing</arg>
          </compilerArgs>
        </configuration>
      </plugin>
      <plugin>
        <artifactId>maven-surefire-plugin</artifactId>
        <version>3.5.4</version>
      </plugin>
      <plugin>
        <artifactId>maven-jar-plugin</artifactId>
        <version>3.4.2</version>
      </plugin>
      <plugin>
        <artifactId>maven-install-plugin</artifactId>
        <version>3.1.4</version>
      </plugin>
    </plugins>
  </build>

  <profiles>
    <!-- Builds the binary for this machine, which needs Rust. -->
    <profile>
      <id>cargo</id>
      <activation>
        <property><name>!klamm.binaries</name></property>
      </activation>
      <build>
        <resources>
          <resource>
            <directory>${klamm.root}/target/release</directory>
            <includes><include>klamm</include></includes>
            <targetPath>klamm/${os.name}-${os.arch}</targetPath>
          </resource>
        </resources>
        <plugins>
          <plugin>
            <groupId>org.codehaus.mojo</groupId>
            <artifactId>exec-maven-plugin</artifactId>
            <version>3.5.0</version>
            <executions>
              <execution>
                <phase>generate-resources</phase>
                <goals><goal>exec</goal></goals>
                <configuration>
                  <executable>cargo</executable>
                  <workingDirectory>${klamm.root}</workingDirectory>
                  <commandlineArgs>build --release --locked --target-dir target</commandlineArgs>
                </configuration>
              </execution>
            </executions>
          </plugin>
        </plugins>
      </build>
    </profile>
    <!-- With -Dklamm.binaries=DIR, takes DIR/OS-ARCH/klamm, by Java's os.name and os.arch. -->
    <profile>
      <id>prebuilt</id>
      <activation>
        <property><name>klamm.binaries</name></property>
      </activation>
      <build>
        <resources>
          <resource>
            <directory>${klamm.binaries}</directory>
            <targetPath>klamm</targetPath>
          </resource>
        </resources>
      </build>
    </profile>
  </profiles>
</project>
