//! Looks after what a sync costs its source. It needs neither the stream nor the sink, since it matters most when
//! those have stopped.

use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::crew::Crew;
use super::health::Health;
use super::reporter::Duty;
use crate::model::Result;

const PERIOD: Duration = Duration::from_secs(2);

pub async fn run(crew: Arc<Crew>) -> Result<()> {
    if !crew.source.takes_subscriptions() || !crew.job.follows_log() {
        return std::future::pending().await;
    }
    let mut health = Health::new(crew.clone(), Duty::Steward);
    loop {
        match tend(&crew).await {
            Ok(took) => {
                health.works();
                tokio::time::sleep(PERIOD.max(took * 10)).await;
            }
            Err(problem) => health.failed(problem).await?,
        }
    }
}

async fn tend(crew: &Crew) -> Result<Duration> {
    let mut control = crew.control().await?;
    let started = Instant::now();
    crew.reporter.retains(control.session.retained_log().await?);
    control.session.spare_writers().await?;
    control.give_back();
    Ok(started.elapsed())
}
