//! `examples/mixed.yaml`: a MySQL and a PostgreSQL source in one table.

use crate::databases::{gives, mysql, postgres};
use crate::namespace::{Namespace, until};
use crate::programs::{assert_has, attempt, run};
use crate::support::{PASSWORD, SINK_USER, SOURCE_USER, tools};

const MERGED: &str = "SELECT string_agg(concat_ws(' ', system, id, name, active::int, profile), ', ' ORDER BY system, id) \
    FROM public.customers";
const COPIED: &str =
    r#"store 1 Café Nord 1 {"tier": 1}, store 2 Hafenwerk 0, web 1 青山书店 1 {"tier": 2}, web 2 Oakfield Ltd 0"#;

#[tokio::test]
async fn the_example_merges_mysql_and_postgres() {
    let (mysql, postgres) = (mysql(), postgres());
    let mut store = mysql.client().await;
    store.run(include_str!("../../examples/mixed-mysql.sql")).await;
    let psql = tools().join("postgresql-17/bin/psql");
    let script = format!(
        "-X -v ON_ERROR_STOP=1 -h 127.0.0.1 -p {} -U root -d postgres -f examples/mixed-postgres.sql",
        postgres.port
    );
    run(psql.to_str().unwrap(), &script);
    let (mut web, mut sink) = (postgres.client_in("web").await, postgres.client_in("reporting").await);

    let namespace = Namespace::with_operator("mixed").await;
    namespace.apply_login("mysql-login", mysql.port, SOURCE_USER, PASSWORD);
    namespace.apply_login("postgres-login", postgres.port, SOURCE_USER, PASSWORD);
    namespace.apply_login("sink-login", postgres.port, SINK_USER, PASSWORD);
    let nameless = include_str!("../../examples/mixed.yaml").replace("        database: web\n", "");
    let refusal = attempt("kubectl", &["apply", "-n", &namespace.name, "-f", "-"], &nameless).unwrap_err();
    assert_has(&refusal, "postgres.database must name the database");
    namespace.kubectl("apply -f examples/mixed.yaml");
    namespace.caught_up("mixed").await;
    gives(&mut sink, MERGED, COPIED).await;

    store.run("DELETE FROM store.customers WHERE id = 1").await;
    web.run("TRUNCATE public.customers; INSERT INTO public.customers VALUES (5000000000, 'Late', now(), true)").await;
    gives(&mut sink, MERGED, "store 2 Hafenwerk 0, web 5000000000 Late 1").await;
    let pod = namespace.running("tablesync.dev/source=web", 1).await.remove(0);
    let retained =
        until("the WAL is measured", async || namespace.try_metric(&pod, "tablesync_retained_wal_bytes")).await;
    assert!(retained > 0);

    // The slot outlives the resource, so that the same manifest resumes.
    namespace.kubectl("delete tablesync mixed");
    gives(&mut web, "SELECT count(*) FROM pg_replication_slots WHERE NOT active", "1").await;
    web.run("UPDATE public.customers SET name = 'Later'").await;
    namespace.kubectl("apply -f examples/mixed.yaml");
    gives(&mut sink, MERGED, "store 2 Hafenwerk 0, web 5000000000 Later 1").await;
}
