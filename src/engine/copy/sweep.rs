//! Removes the rows of a share that the source lacks, or that the filter refuses. Upserts alone would leave them.
//!
//! It goes before the copy, which brings back any row that it took for missing, and under claims like the copy's.

use std::collections::HashSet;

use super::Link;
use crate::engine::binding::{Binding, prepare};
use crate::model::{Reason, Result, Row, RowBatch, Split, Value};
use crate::sink::Operation;
use crate::sink::ledger::{Claim, Progress, SplitTask};

const KEYS_PER_PAGE: u64 = 10_000;

/// Gives the number of keys that it checked.
pub async fn page(
    link: &mut Link,
    claim: &Claim,
    binding: &Binding,
    after: Option<&[Value]>,
    allowance: Option<u64>,
) -> Result<u64> {
    prepare(&binding.mapping, link.source.as_mut()).await?;
    let limit = allowance.unwrap_or(KEYS_PER_PAGE).min(KEYS_PER_PAGE);
    let page = link.sink.read_keys(&binding.target, &Split::whole(), after, limit).await?;
    let keys: Vec<Row<'_>> = page.keys.rows().collect();
    let found = find_present(link, claim, binding, &keys).await?;
    let view = link.seen().await?;
    let found: HashSet<Vec<_>> = found.iter().flat_map(RowBatch::rows).map(|key| key.values().collect()).collect();
    let extra =
        keys.iter().zip(page.handles.rows()).filter(|(key, _)| !found.contains(&key.values().collect::<Vec<_>>()));
    let extra: Vec<_> = extra.map(|(_, handle)| handle).collect();

    let checked = keys.len() as u64;
    let last = page.handles.rows().next_back().filter(|_| checked == limit);
    let next = last
        .map(|last| SplitTask::Sweep { after: Some(last.values().map(|value| value.map(<[u8]>::to_vec)).collect()) });
    let mut txn = link.sink.begin_claimed(claim).await?;
    txn.write(&binding.changeset([Operation::DeleteHandles(extra)])).await?;
    txn.commit(view.as_ref(), Progress::Swept(next)).await?;
    Ok(checked)
}

/// After a key has changed its type, the target can have keys that are no values of the new one. The source refuses to
/// look for those, and has no such rows, so a refused list is halved until they stand alone.
async fn find_present(link: &mut Link, claim: &Claim, binding: &Binding, keys: &[Row<'_>]) -> Result<Vec<RowBatch>> {
    let (mut lists, mut found) = (vec![keys], Vec::new());
    while let Some(list) = lists.pop() {
        let mut sought = RowBatch::new(binding.mapping.layout.key.len());
        for key in list {
            sought.push_row(*key);
        }
        match binding.present_keys(link.source.as_mut(), &sought, claim.watermark.as_ref()).await {
            Err(problem) if problem.reason == Reason::ValueRejected => {
                if list.len() > 1 {
                    lists.extend(list.chunks(list.len().div_ceil(2)));
                }
            }
            outcome => found.push(outcome?),
        }
    }
    Ok(found)
}
