import com.fasterxml.jackson.databind.DeserializationFeature;
import com.fasterxml.jackson.databind.ObjectMapper;
import com.fasterxml.jackson.databind.ObjectReader;
import java.io.*;
import java.nio.ByteBuffer;
import java.util.*;
import org.apache.kafka.common.serialization.*;
import org.apache.kafka.streams.*;
import org.apache.kafka.streams.kstream.*;
import org.apache.kafka.streams.processor.api.*;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.*;

/**
 * Pairs each response's scores and keeps the sums of each rater, item and group. It relies on the records
 * being keyed by response. Each line of standard input, "NAME TOPIC", replaces the running application,
 * so that a timed run can follow a warm-up in the same JVM.
 */
public class Tally {
  public static class Event {
    public String item, administration, role, rater;
    public double score;
    public Map<String, String> groups = Map.of();
  }

  static final ObjectReader JSON =
      new ObjectMapper().disable(DeserializationFeature.FAIL_ON_UNKNOWN_PROPERTIES).readerFor(Event.class);

  static final Serde<double[]> SUMS = Serdes.serdeFrom(
      (topic, sums) -> {
        var bytes = ByteBuffer.allocate(8 * sums.length);
        bytes.asDoubleBuffer().put(sums);
        return bytes.array();
      },
      (topic, bytes) -> {
        var sums = new double[bytes.length / 8];
        ByteBuffer.wrap(bytes).asDoubleBuffer().get(sums);
        return sums;
      });

  /** A response's first event of each role. The stored form has only the fields that pairing needs. */
  static Map<String, Event> unpack(byte[] stored) throws IOException {
    var reads = new HashMap<String, Event>();
    var in = new DataInputStream(new ByteArrayInputStream(stored == null ? new byte[0] : stored));
    while (in.available() > 0) {
      var event = new Event();
      reads.put(in.readUTF(), event);
      event.rater = in.readUTF();
      event.score = in.readDouble();
      event.groups = new HashMap<>();
      for (int n = in.readByte(); n > 0; n--) event.groups.put(in.readUTF(), in.readUTF());
    }
    return reads;
  }

  static byte[] append(byte[] stored, Event event) throws IOException {
    var bytes = new ByteArrayOutputStream();
    var out = new DataOutputStream(bytes);
    if (stored != null) out.write(stored);
    out.writeUTF(event.role);
    out.writeUTF(event.rater);
    out.writeDouble(event.score);
    out.writeByte(event.groups.size());
    for (var group : event.groups.entrySet()) {
      out.writeUTF(group.getKey());
      out.writeUTF(group.getValue());
    }
    return bytes.toByteArray();
  }

  static class Pair extends ContextualProcessor<String, byte[], String, double[]> {
    KeyValueStore<String, byte[]> responses;

    public void init(ProcessorContext<String, double[]> context) {
      super.init(context);
      responses = context.getStateStore("responses");
    }

    public void process(Record<String, byte[]> record) {
      try {
        Event event = JSON.readValue(record.value());
        String item = event.administration + ":" + event.item, key = item + ":" + record.key();
        byte[] stored = responses.get(key);
        var reads = unpack(stored);
        if (reads.putIfAbsent(event.role, event) != null) return;
        responses.put(key, append(stored, event));
        Event machine = reads.get("machine");
        for (String seat : List.of("h1", "h2")) {
          Event human = reads.get(seat);
          if (machine == null || human == null || (event != machine && event != human)) continue;
          double x = human.score, y = Math.min(Math.max(machine.score, 1), 4);
          var terms = record.withValue(new double[] {1, x, y, x * x, y * y, x * y});
          context().forward(terms.withKey("rater:" + human.rater));
          if (seat.equals("h2")) continue;
          context().forward(terms.withKey("item:" + item));
          machine.groups.forEach((name, group) -> context().forward(terms.withKey("group:" + name + ":" + group)));
        }
      } catch (IOException error) {
        throw new UncheckedIOException(error);
      }
    }
  }

  static KafkaStreams start(String name, String topic, boolean rocks) {
    var builder = new StreamsBuilder();
    var responses = rocks ? Stores.persistentKeyValueStore("responses") : Stores.inMemoryKeyValueStore("responses");
    builder.addStateStore(Stores.keyValueStoreBuilder(responses, Serdes.String(), Serdes.ByteArray()));
    builder.stream(topic, Consumed.with(Serdes.String(), Serdes.ByteArray()))
        .process(Pair::new, "responses")
        .groupByKey(Grouped.with("terms", Serdes.String(), SUMS))
        .reduce((sums, terms) -> {
          var total = sums.clone();
          for (int i = 0; i < total.length; i++) total[i] += terms[i];
          return total;
        }, Materialized.as(Stores.inMemoryKeyValueStore("sums")));
    var settings = new Properties();
    settings.putAll(Map.of(
        "application.id", name,
        "bootstrap.servers", System.getenv("RATERWATCH_KAFKA"),
        "state.dir", "kafka-streams",
        "processing.guarantee", "exactly_once_v2",
        "num.stream.threads", Runtime.getRuntime().availableProcessors(),
        "commit.interval.ms", 1000,
        "consumer.max.poll.records", 10_000,
        "producer.batch.size", 262_144,
        "producer.linger.ms", 100));
    var streams = new KafkaStreams(builder.build(), settings);
    streams.setUncaughtExceptionHandler(error -> {
      error.printStackTrace();
      Runtime.getRuntime().halt(1);
      return null;
    });
    streams.start();
    return streams;
  }

  public static void main(String[] arguments) {
    KafkaStreams running = null;
    for (var input = new Scanner(System.in); input.hasNext(); ) {
      String name = input.next(), topic = input.next();
      if (running != null) running.close();
      running = start(name, topic, Boolean.getBoolean("rocks"));
    }
  }
}
