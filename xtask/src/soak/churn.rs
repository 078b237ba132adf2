//! The work that keeps the daemons busy.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use k8s_openapi::api::core::v1::Pod;
use kube::ResourceExt;
use kube::api::DeleteParams;
use lab::harness::{Cluster, PATIENCE, Workload, eventually, is_ready, secs};
use serde_json::json;
use tokio::time::MissedTickBehavior;

const AGENT_CONFIG: &str = "
rules:
  - {name: hard, signal: memory.available, below: 1300Mi, maxGrace: 0s, backends: [eviction, delete, cri], clearAfter: 5s}
  - {name: soft, signal: allocatableMemory.available, below: 300Mi, for: 30s}
";

/// The strategies never find a node to drain, but weigh each at every pass.
const RESCHEDULER_CONFIG: &str = "
interval: 5s
strategies:
  - {name: renew, lifetime: {nodeSelector: {}, min: 400h, max: 800h}}
  - {name: pack, consolidate: {below: 1%, settleFor: 0s}}
";

/// One running pod is replaced in each.
const TICK: Duration = secs(5);

/// Pods that a kubelet rejects pass through every watch and cost almost no CPU, so they multiply the churn.
const REJECTED_EACH_TICK: usize = 4;

/// A leak and a drain take turns, this far apart; closer in a short soak, so that its warm-up has one of each.
const DISRUPTION_PERIOD: Duration = secs(90);

pub struct Churn<'a> {
    cluster: &'a Cluster,
    web: Workload,
    leaker: Workload,
}

#[derive(Default)]
pub struct Work {
    replaced: usize,
    rejected: usize,
    leaks: usize,
    drains: usize,
}

impl<'a> Churn<'a> {
    pub async fn install(cluster: &'a Cluster) -> Result<Self> {
        cluster.start_agents(AGENT_CONFIG).await?;
        // Only the first node is drained, so the reschedulers last.
        let second = cluster.node(2)?;
        cluster
            .start_rescheduler_with(RESCHEDULER_CONFIG, |spec| {
                spec["replicas"] = 2.into();
                spec["template"]["spec"]["nodeName"] = second.into();
            })
            .await?;
        let web = Workload::new("web").request("memory", "32Mi");
        let leaker = Workload::new("leaker").steps(&["ignore-term", "await-trigger", "leak rate=200 max=800"]).grace(1);
        cluster.deploy(&web, 6).await?;
        cluster.add_budget(&web, 2).await?;
        cluster.deploy(&leaker, 1).await?;
        Ok(Self { cluster, web, leaker })
    }

    pub async fn run(&self, length: Duration) -> Result<Work> {
        let (start, mut work) = (Instant::now(), Work::default());
        let period = DISRUPTION_PERIOD.min(length / 8);
        let mut next_disruption = start;
        let mut ticks = tokio::time::interval(TICK);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        while start.elapsed() < length {
            ticks.tick().await;
            self.replace_oldest().await?;
            work.replaced += 1;
            for _ in 0..REJECTED_EACH_TICK {
                self.pass_through(work.rejected).await?;
                work.rejected += 1;
            }
            if Instant::now() >= next_disruption {
                if work.leaks <= work.drains {
                    self.leak().await?;
                    work.leaks += 1;
                } else {
                    self.drain(work.drains).await?;
                    work.drains += 1;
                }
                next_disruption += period;
                println!("{:>5} s: {work}", start.elapsed().as_secs());
            }
        }
        Ok(work)
    }

    async fn replace_oldest(&self) -> Result<()> {
        let oldest = eventually("a ready pod", PATIENCE, async || {
            let pods = self.cluster.pods(&self.web).await?;
            Ok(pods.into_iter().filter(is_ready).min_by_key(ResourceExt::creation_timestamp))
        })
        .await?;
        self.cluster.api::<Pod>().delete(&oldest.name_any(), &DeleteParams::default()).await?;
        Ok(())
    }

    async fn pass_through(&self, number: usize) -> Result<()> {
        let (pods, name) = (self.cluster.api::<Pod>(), format!("rejected-{number}"));
        let pod = Workload::new(&name).on(self.cluster.node(1 + number % 2)?).request("memory", "1Ti").pod();
        pods.create(&Default::default(), &serde_json::from_value(pod)?).await?;
        pods.delete(&name, &DeleteParams::default().grace_period(0)).await?;
        Ok(())
    }

    async fn leak(&self) -> Result<()> {
        let pod = self.cluster.await_ready(&self.leaker, 1).await?.pop().context("no leaker")?;
        self.cluster.trigger(&pod).await?;
        // A workload that keeps leaking is stopped in place.
        let ending = eventually("the leak to be stopped", PATIENCE, async || {
            let mut reasons = self.cluster.event_reasons(&pod).await?.into_iter();
            Ok(reasons.find(|reason| reason == "EvictSucceeded" || reason == "ContainerStopped"))
        })
        .await?;
        if ending == "ContainerStopped" {
            // Or the kubelet's back-off would grow until it outlasts the time between two leaks.
            self.cluster.remove(&pod).await?;
        }
        Ok(())
    }

    /// By a Maintenance, so that the leader has a part in it.
    async fn drain(&self, number: usize) -> Result<()> {
        let (name, node) = (format!("soak-{number}"), self.cluster.node(1)?);
        let spec =
            json!({"nodeSelector": {"matchLabels": {"kubernetes.io/hostname": node}}, "completeWhen": "Drained"});
        let object = json!({"apiVersion": "bailiff.dev/v1alpha1", "kind": "Maintenance", "metadata": {"name": name}, "spec": spec});
        let maintenances = self.cluster.custom("Maintenance");
        maintenances.create(&Default::default(), &serde_json::from_value(object)?).await?;
        eventually(&format!("{node} to be drained and given back"), PATIENCE, async || {
            let status = maintenances.get(&name).await?.data["status"].take();
            ensure!(status["nodes"]["done"] == 1, "the Maintenance's status is {status}");
            Ok(!self.cluster.is_cordoned(node).await?)
        })
        .await?;
        maintenances.delete(&name, &Default::default()).await?;
        Ok(())
    }
}

impl Work {
    pub fn is_some_of_each(&self) -> bool {
        ![self.replaced, self.rejected, self.leaks, self.drains].contains(&0)
    }
}

impl fmt::Display for Work {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { replaced, rejected, leaks, drains } = self;
        write!(
            formatter,
            "{replaced} pods replaced, {rejected} rejected, {leaks} leaks stopped, {drains} drains finished"
        )
    }
}
