import io.debezium.embedded.Connect;
import io.debezium.engine.ChangeEvent;
import io.debezium.engine.DebeziumEngine;
import java.sql.Connection;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.SQLException;
import java.util.List;
import java.util.Properties;
import java.util.TreeMap;
import org.apache.kafka.connect.data.Struct;
import org.apache.kafka.connect.source.SourceRecord;

/**
 * Debezium at its best: no Kafka and no JSON, and large batches, each folded, sorted and committed at once.
 *
 * <p>Arguments: {@code mark STATE PORT}, or {@code copy|stream|slot STATE PORT SINK_URL EVENTS}.
 * {@code slot} streams from a PostgreSQL, whose slot and publication are named like the login.
 */
public final class DebeziumCopy {
    private static final String LOGIN = "bench";

    private final Connection sink;
    private final PreparedStatement put;
    private final PreparedStatement remove;
    private long awaited;

    private DebeziumCopy(String url, boolean upserts, long events) throws SQLException {
        String onConflict = url.startsWith("jdbc:mysql")
                ? " ON DUPLICATE KEY UPDATE k = VALUES(k), c = VALUES(c), pad = VALUES(pad)"
                : " ON CONFLICT (id) DO UPDATE SET k = excluded.k, c = excluded.c, pad = excluded.pad";
        sink = DriverManager.getConnection(url, LOGIN, LOGIN);
        sink.setAutoCommit(false);
        put = sink.prepareStatement("INSERT INTO plain VALUES (?, ?, ?, ?)" + (upserts ? onConflict : ""));
        remove = sink.prepareStatement("DELETE FROM plain WHERE id = ?");
        awaited = events;
    }

    private void apply(List<ChangeEvent<SourceRecord, SourceRecord>> events) {
        var rows = new TreeMap<Long, Struct>();
        for (var event : events) {
            if (event.value().topic().endsWith(".plain")) {
                long key = ((Struct) event.value().key()).getInt64("id");
                rows.put(key, ((Struct) event.value().value()).getStruct("after"));
                awaited--;
            }
        }
        try {
            for (var row : rows.entrySet()) {
                if (row.getValue() == null) {
                    remove.setLong(1, row.getKey());
                    remove.addBatch();
                    continue;
                }
                for (var field : row.getValue().schema().fields()) {
                    put.setObject(field.index() + 1, row.getValue().get(field));
                }
                put.addBatch();
            }
            remove.executeBatch();
            put.executeBatch();
            sink.commit();
        } catch (SQLException cause) {
            throw new IllegalStateException(cause);
        }
    }

    private static Properties settings(String mode, String state, String port) {
        var settings = new Properties();
        String[][] pairs = {
            {"name", "speed"},
            {"connector.class", "io.debezium.connector.mysql.MySqlConnector"},
            {"topic.prefix", "speed"},
            {"database.hostname", "127.0.0.1"},
            {"database.port", port},
            {"database.user", LOGIN},
            {"database.password", LOGIN},
            {"database.server.id", "100"},
            {"database.include.list", "bench"},
            {"table.include.list", "bench.plain"},
            {"snapshot.mode", mode.equals("copy") ? "initial_only" : "no_data"},
            {"include.schema.changes", "false"},
            {"tombstones.on.delete", "false"},
            {"max.batch.size", "8192"},
            {"max.queue.size", "32768"},
            {"poll.interval.ms", "10"},
            {"heartbeat.interval.ms", mode.equals("mark") ? "50" : "0"},
            {"offset.flush.interval.ms", mode.equals("mark") ? "0" : "60000"},
            {"offset.storage.file.filename", state + "/offsets"},
            {"schema.history.internal", "io.debezium.storage.file.history.FileSchemaHistory"},
            {"schema.history.internal.file.filename", state + "/schemas"},
            {"schema.history.internal.store.only.captured.tables.ddl", "true"},
        };
        for (String[] pair : pairs) {
            settings.setProperty(pair[0], pair[1]);
        }
        if (mode.equals("slot")) {
            settings.setProperty("connector.class", "io.debezium.connector.postgresql.PostgresConnector");
            settings.remove("database.include.list");
            settings.setProperty("database.dbname", "postgres");
            settings.setProperty("plugin.name", "pgoutput");
            settings.setProperty("slot.name", LOGIN);
            settings.setProperty("publication.name", LOGIN);
        }
        return settings;
    }

    public static void main(String[] arguments) throws SQLException {
        String mode = arguments[0];
        DebeziumCopy writer = mode.equals("mark")
                ? null
                : new DebeziumCopy(arguments[3], !mode.equals("copy"), Long.parseLong(arguments[4]));
        DebeziumEngine.CompletionCallback ended = (succeeded, message, cause) -> {
            System.err.println("Debezium ended early: " + message + ": " + cause);
            Runtime.getRuntime().halt(1);
        };
        DebeziumEngine.ChangeConsumer<ChangeEvent<SourceRecord, SourceRecord>> consumer = (events, committer) -> {
            if (writer != null) {
                writer.apply(events);
            }
            boolean streams = false;
            for (var event : events) {
                committer.markProcessed(event);
                streams = !event.value().sourceOffset().containsKey("snapshot");
            }
            committer.markBatchFinished();
            // An orderly shutdown would add seconds that move no row.
            if (writer == null ? streams : writer.awaited <= 0) {
                Runtime.getRuntime().halt(0);
            }
        };
        DebeziumEngine.create(Connect.class)
                .using(settings(mode, arguments[1], arguments[2]))
                .using(ended)
                .notifying(consumer)
                .build()
                .run();
    }
}
