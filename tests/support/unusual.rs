//! Servers whose defaults are all wrong for the product. The tests' own clients keep the usual ones.

use std::sync::Arc;

use tokio::sync::OnceCell;

use super::{SINK_USER, SOURCE_USER, Server, Version};

const MYSQL_FAMILY: &[(&str, &str)] = &[
    ("autocommit", "0"),
    ("completion_type", "'CHAIN'"),
    ("collation_server", "'latin1_swedish_ci'"),
    ("sql_safe_updates", "1"),
    ("sql_select_limit", "1"),
    ("max_join_size", "1"),
    ("sql_auto_is_null", "1"),
    ("sql_quote_show_create", "0"),
    ("sql_notes", "0"),
    ("max_error_count", "0"),
    ("group_concat_max_len", "4"),
    ("max_sort_length", "64"),
    ("div_precision_increment", "0"),
    ("auto_increment_increment", "7"),
    ("default_storage_engine", "'MyISAM'"),
    ("explicit_defaults_for_timestamp", "0"),
    ("unique_checks", "0"),
    ("lc_time_names", "'de_DE'"),
    ("lc_messages", "'de_DE'"),
    ("time_zone", "'+05:45'"),
    ("wait_timeout", "2"),
];

const MYSQL: &[(&str, &str)] = &[
    (
        "sql_mode",
        "'ANSI,TRADITIONAL,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH,HIGH_NOT_PRECEDENCE,NO_UNSIGNED_SUBTRACTION'",
    ),
    ("transaction_isolation", "'SERIALIZABLE'"),
    ("sql_generate_invisible_primary_key", "1"),
    ("show_gipk_in_create_table_and_information_schema", "0"),
];

const MARIADB: &[(&str, &str)] = &[
    ("sql_mode", "'ORACLE,TRADITIONAL,NO_BACKSLASH_ESCAPES,PAD_CHAR_TO_FULL_LENGTH,EMPTY_STRING_IS_NULL'"),
    ("tx_isolation", "'READ-UNCOMMITTED'"),
];

/// Those of `postgres::SETTINGS` come on top.
const POSTGRES: &[&str] = &[
    "DateStyle = 'German'",
    "IntervalStyle = 'sql_standard'",
    "extra_float_digits = -5",
    "client_encoding = 'LATIN1'",
    "search_path = 'nowhere'",
    "standard_conforming_strings = off",
    "backslash_quote = off",
    "array_nulls = off",
    "transform_null_equals = on",
    "quote_all_identifiers = on",
    "xmloption = 'document'",
    "client_min_messages = 'debug1'",
    "default_transaction_isolation = 'serializable'",
    "default_transaction_deferrable = on",
    "exit_on_error = on",
    "synchronous_commit = off",
    "statement_timeout = 20",
    "lock_timeout = 1",
    "transaction_timeout = 50",
    "idle_in_transaction_session_timeout = 50",
    "idle_session_timeout = 200",
];

impl Server {
    /// Shared. It serves as a source and as a sink.
    pub async fn unusual(version: Version) -> Arc<Self> {
        static SERVERS: [OnceCell<Arc<Server>>; 6] = [const { OnceCell::const_new() }; 6];
        let start = async || {
            let mut server = Self::start(version, &[]);
            if server.is_postgres() {
                upset_roles(&server).await;
            } else {
                server.session = upset_globals(&server).await;
            }
            Arc::new(server)
        };
        SERVERS[version as usize].get_or_init(start).await.clone()
    }
}

async fn upset_roles(server: &Server) {
    let mut client = server.client().await;
    // A sink with it is refused.
    client.run(&format!("ALTER ROLE {SOURCE_USER} SET default_transaction_read_only = on")).await;
    for setting in POSTGRES {
        // An older server lacks some.
        let name = setting.split(' ').next().unwrap();
        if client.value(&format!("SELECT current_setting('{name}', true)")).await != "NULL" {
            client.run(&format!("ALTER ROLE {SOURCE_USER} SET {setting}; ALTER ROLE {SINK_USER} SET {setting}")).await;
        }
    }
}

/// Gives the statement that takes a session back to the usual settings.
async fn upset_globals(server: &Server) -> String {
    let (mut client, mut usual) = (server.client().await, Vec::new());
    for (name, value) in [MYSQL_FAMILY, if server.version == Version::MariaDb { MARIADB } else { MYSQL }].concat() {
        let was = client.value(&format!("SELECT @@session.{name}")).await;
        // New databases are to have the server's character set.
        if name != "collation_server" {
            usual.push(if value.starts_with('\'') { format!("{name} = '{was}'") } else { format!("{name} = {was}") });
        }
        client.run(&format!("SET GLOBAL {name} = {value}")).await;
    }
    format!("SET SESSION {}", usual.join(", "))
}
