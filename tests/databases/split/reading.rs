//! Reading splits inside views, and cutting them short.

use tablesync::api::{SplitSettings, Strategy};
use tablesync::model::{KeyValue, Part, Reason, RowBatch, Split};
use tablesync::source::SplitRead;
use tablesync::split::Subject;
use tokio::sync::mpsc;

use super::table::{Table, settings};
use crate::support::{Server, Version, numbers};

/// Gives the first column of the rows, and the rest of the split after a trip through its stored form.
pub async fn read(
    table: &mut Table,
    settings: &SplitSettings,
    split: &Split,
    limit: Option<u64>,
) -> (Vec<u32>, Vec<Split>) {
    let wanted: Vec<bool> = (0..table.definition.columns.len()).map(|column| column == 0).collect();
    let subject = Subject { table: &table.definition, key: &table.key, private: &[], settings };
    let (sender, mut receiver) = mpsc::channel::<RowBatch>(1);
    let receive = async {
        let mut ids = Vec::new();
        while let Some(batch) = receiver.recv().await {
            assert!(batch.len() <= settings.fetch_size as usize);
            ids.extend(batch.rows().map(|row| row.parse::<u32>(0).unwrap()));
        }
        ids
    };
    let send = table.session.read_split(SplitRead { subject, split, wanted: &wanted, limit }, sender);
    let (rest, ids) = tokio::join!(send, receive);
    (ids, serde_json::from_str(&serde_json::to_string(&rest.unwrap()).unwrap()).unwrap())
}

async fn hundred_rows() -> Table {
    let setup = format!(
        "CREATE TABLE t (id INT PRIMARY KEY, k INT NOT NULL, KEY k (k)); INSERT t SELECT n, -n FROM {}",
        numbers(100)
    );
    Table::create(&Server::shared(Version::MySql84), &setup).await
}

#[tokio::test]
async fn the_rest_of_an_open_split_chases_no_inserts() {
    let (mut table, settings) = (hundred_rows().await, settings(Strategy::Single, 10));
    table.client.run("INSERT t VALUES (101, 0)").await;
    table.session.open_view(std::time::Duration::from_mins(1)).await.unwrap();
    table.client.run("INSERT t VALUES (102, 0)").await;
    let (ids, rest) = read(&mut table, &settings, &Split::whole(), Some(60)).await;
    table.session.close_view().await.unwrap();
    assert_eq!(ids, (1..=60).collect::<Vec<_>>());
    assert_eq!(read(&mut table, &settings, &rest[0], Some(41)).await, ((61..=101).collect::<Vec<_>>(), Vec::new()));
}

#[tokio::test]
async fn the_rest_of_a_split_outlives_its_index() {
    let mut table = hundred_rows().await;
    let settings = SplitSettings { column: Some("k".into()), ..settings(Strategy::Uneven, 100) };
    let (_, splits) = table.plan(&settings, 9).await;
    let (ids, rest) = read(&mut table, &settings, &splits[0], Some(30)).await;
    assert_eq!(ids, (71..=100).rev().collect::<Vec<_>>());
    table.client.run("DROP INDEX k ON t").await;
    let (mut ids, rest) = read(&mut table, &settings, &rest[0], Some(70)).await;
    ids.sort_unstable();
    assert_eq!((ids, rest), ((1..=70).collect::<Vec<_>>(), Vec::new()));
}

#[tokio::test]
async fn paging_reads_each_row_about_once() {
    let setup = format!(
        "CREATE TABLE t (id INT PRIMARY KEY, k INT NOT NULL, v INT, KEY (k)); INSERT t SELECT n, n % 2, n FROM {}",
        numbers(5000)
    );
    let mut table = Table::create(&Server::shared(Version::MySql84), &setup).await;
    for strategy in [Strategy::Single, Strategy::Uneven] {
        let settings = SplitSettings { column: Some("k".into()), ..settings(strategy, 25) };
        let (_, mut queue) = table.plan(&settings, 9).await;
        let before = table.reads().await;
        while let Some(split) = queue.pop() {
            queue.extend(read(&mut table, &settings, &split, Some(100)).await.1);
        }
        let reads = table.reads().await - before;
        assert!((5000..5500).contains(&reads), "{strategy} read {reads} rows");
    }
}

#[tokio::test]
async fn a_pinned_table_keeps_its_columns() {
    let mut table = hundred_rows().await;
    table.session.open_view(std::time::Duration::from_mins(1)).await.unwrap();
    table.session.pin_table(&table.definition).await.unwrap();
    let blocked = table.client.try_rows("SET lock_wait_timeout = 1; ALTER TABLE t ADD v INT").await.unwrap_err();
    assert!(blocked.to_string().contains("Lock wait timeout"), "{blocked}");
    table.session.close_view().await.unwrap();

    table.client.run("ALTER TABLE t ADD v INT").await;
    table.session.open_view(std::time::Duration::from_mins(1)).await.unwrap();
    assert_eq!(table.session.pin_table(&table.definition).await.unwrap_err().reason, Reason::SchemaChanged);
    table.session.close_view().await.unwrap();
}

/// The rows of all the splits that these cuts on `k` give, read two at a time.
async fn read_around(setup: &str, cuts: &[&str]) -> Vec<u32> {
    let mut table = Table::create(&Server::shared(Version::MySql84), setup).await;
    let cuts = cuts.iter().map(|cut| Some(vec![Some(KeyValue(cut.as_bytes().into()))]));
    let bounds: Vec<_> = [None].into_iter().chain(cuts).chain([None]).collect();
    let parts = bounds.windows(2).map(|pair| Part::Range { from: pair[0].clone(), to: pair[1].clone() });
    let mut queue: Vec<_> = parts.map(|part| Split { columns: vec!["k".into()], part, cursor: None }).collect();
    let mut copied = Vec::new();
    while let Some(split) = queue.pop() {
        let (ids, rest) = read(&mut table, &settings(Strategy::Auto, 1), &split, Some(2)).await;
        copied.extend(ids);
        queue.extend(rest);
    }
    copied.sort_unstable();
    copied
}

#[tokio::test]
async fn a_prefix_index_hides_no_row() {
    let setup = "CREATE TABLE t (id INT PRIMARY KEY, k TEXT COLLATE utf8mb4_0900_ai_ci, UNIQUE (k(3))); \
                 INSERT t VALUES (1, 'a'), (2, 'chssa'), (3, 'chß'), (4, 'z')";
    assert_eq!(read_around(setup, &["chß"]).await, [1, 2, 3, 4]);
}

#[tokio::test]
async fn a_range_of_one_label_is_read_to_its_end() {
    let setup = format!(
        "CREATE TABLE t (id INT PRIMARY KEY, k ENUM('a', 'b', 'c', 'd', 'e'), KEY (k)); \
         INSERT t SELECT n, 1 + n % 3 * 2 FROM {}; ANALYZE TABLE t",
        numbers(120)
    );
    assert_eq!(read_around(&setup, &["3", "5"]).await, (1..=120).collect::<Vec<_>>());
}

#[tokio::test]
async fn an_index_that_is_dropped_during_sampling_loses_no_row() {
    let fill = format!("INSERT t SELECT CONCAT('t', LPAD(n DIV 10, 4, '0')), n FROM {}", numbers(4000));
    let setup =
        format!("CREATE TABLE t (tenant VARCHAR(9) NOT NULL, id INT NOT NULL, UNIQUE KEY k (tenant, id)); {fill}");
    let mut table = Table::create(&Server::shared(Version::MySql84), &setup).await;
    let settings = settings(Strategy::Sampling, 20);
    let mut plan = table.choose(&settings).await.unwrap();
    assert_eq!(plan.choice().columns.len(), 2);
    let mut splits = table.step(&mut plan, &settings, 4).await;
    table.client.run("DROP INDEX k ON t").await;
    while !plan.is_finished() {
        splits.extend(table.step(&mut plan, &settings, 4).await);
    }
    assert_eq!(table.sizes(&splits).await.iter().sum::<u64>(), 4000);
}
