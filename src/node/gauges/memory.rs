//! The memory that the node and its pods have left, which is the hot path.

use std::{collections::BTreeMap, time::Duration};

use bailiff_core::{
    model::{Bytes, Pod},
    pressure::{
        sample::{MemoryDetail, PodUsage, Reading, SignalError},
        signal::{Pool, Signal, View, headroom},
    },
    time::Instant,
};

use super::{
    reader::{Context, Reader},
    thrash::Thrash,
};
use crate::node::{Cgroup, Machine, MemoryGauge, MemoryUse};

/// The limit of `kubepods` changes only when the kubelet restarts.
const LIMIT_GOOD_FOR: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct MemoryReader {
    node: Option<MemoryGauge>,
    kubepods: Option<MemoryGauge>,
    limit: Option<(Instant, Option<Bytes>)>,
    lacks_kernel_needs: bool,
    thrash: Thrash,
    /// The signals share one count of the pods in a round, and the two headrooms one reading.
    usage: Option<PodUsage>,
    headroom: Option<(Instant, Reading)>,
    /// What the headroom was made of, until each has been asked for.
    parts: BTreeMap<Pool, (MemoryUse, Reading)>,
}

impl Reader for MemoryReader {
    fn reads(&self, signal: &Signal) -> bool {
        matches!(signal, Signal::Memory(Pool::Node | Pool::Allocatable) | Signal::Headroom(_))
    }

    fn read(&mut self, signal: &Signal, context: &Context) -> Result<Reading, SignalError> {
        match *signal {
            Signal::Memory(pool) => {
                let part = self.parts.remove(&pool).filter(|_| self.headroom.is_some_and(|(at, _)| at == context.now));
                let (used, reading) = part.map_or_else(|| self.read_pool(pool, context), Ok)?;
                self.thrash.update(pool, &used, context);
                let thrashing = self.thrash.total().min(used.droppable()).0 as f64;
                Ok(Reading { value: (reading.value - thrashing).max(0.0), ..reading })
            }
            Signal::Headroom(View::Kubelet) => {
                let shared = self.headroom.filter(|(at, _)| *at == context.now).map(|(_, reading)| reading);
                let reading = shared.map_or_else(|| self.read_headroom(context), Ok)?;
                Ok(Reading::new(reading.kubelet.unwrap_or(reading.value), reading.whole))
            }
            _ => self.read_headroom(context),
        }
    }

    /// A pod's cgroup is charged for its tmpfs and shared memory, so its working set has them.
    fn pod_usage(&mut self, signal: &Signal, context: &Context) -> Result<PodUsage, SignalError> {
        // The reading that follows a count must be newer than it.
        self.parts.clear();
        let counted = self.usage.take().filter(|usage| usage.at == context.now);
        let mut usage = self.usage.insert(counted.map_or_else(|| count_pods(context), Ok)?).clone();
        if let Signal::Memory(_) = signal {
            for ((uid, amount), detail) in usage.amounts.iter_mut().zip(usage.memory.values_mut()) {
                detail.thrashing = self.thrash.of(uid).0 as f64;
                *amount += detail.thrashing;
            }
        }
        Ok(usage)
    }
}

fn count_pods(context: &Context) -> Result<PodUsage, SignalError> {
    let mut containers = BTreeMap::new();
    let usage = context.count_memory(|pod, cgroup| {
        let used = cgroup.memory(context.machine)?;
        if !pod.container_ids.is_empty() {
            containers.insert(pod.uid.clone(), working_sets(pod, cgroup, context.machine));
        }
        Ok((used.working_set(), MemoryDetail::default()))
    })?;
    Ok(PodUsage { containers, ..usage })
}

fn working_sets(pod: &Pod, cgroup: &Cgroup, machine: &Machine) -> BTreeMap<String, f64> {
    let named = |(id, container): (String, Cgroup)| {
        Some((pod.container_name(&id)?.to_owned(), container.memory(machine).ok()?.working_set().0 as f64))
    };
    cgroup.containers().unwrap_or_default().into_iter().filter_map(named).collect()
}

impl MemoryReader {
    fn read_pool(&mut self, pool: Pool, context: &Context) -> Result<(MemoryUse, Reading), SignalError> {
        let (cgroups, capacity) = (context.cgroups()?, context.node.memory_capacity().ok_or_else(no_memory)?);
        let (limit, gauge) = match pool {
            Pool::Allocatable => (self.kubepods_limit(context)?, &mut self.kubepods),
            _ => (None, &mut self.node),
        };
        let gauge = match gauge {
            Some(gauge) => gauge,
            None if pool == Pool::Allocatable => gauge.insert(cgroups.kubepods().memory_gauge()?),
            None => gauge.insert(cgroups.root().memory_gauge()?),
        };
        let used = gauge.read(context.machine)?;
        let kubelet = Some(used.kubelet_available(capacity, limit).0 as f64);
        Ok((used, Reading { kubelet, ..used.available(capacity, context.node.huge_pages(), limit).into() }))
    }

    fn read_headroom(&mut self, context: &Context) -> Result<Reading, SignalError> {
        let (of_node, of_pods) = (self.read_pool(Pool::Node, context)?, self.read_pool(Pool::Allocatable, context)?);
        let kernel_needs = self.kernel_needs(context.machine);
        let reading = headroom(context.node, self.kubepods_limit(context)?, kernel_needs, of_node.1, of_pods.1)
            .ok_or_else(no_memory)?;
        self.parts.extend([(Pool::Node, of_node), (Pool::Allocatable, of_pods)]);
        Ok(self.headroom.insert((context.now, reading)).1)
    }

    /// A sandboxed agent may not see `/proc/sys`. The kubelet's threshold is then the only line.
    fn kernel_needs(&mut self, machine: &Machine) -> Bytes {
        let needs = self.node.as_ref().map_or(Ok(Bytes::ZERO), |node| node.kernel_needs(machine));
        if let (Err(error), false) = (&needs, std::mem::replace(&mut self.lacks_kernel_needs, needs.is_err())) {
            tracing::warn!(%error, "memory.headroom counts the kernel's own memory as free, so its rules may act late");
        }
        needs.unwrap_or_default()
    }

    fn kubepods_limit(&mut self, context: &Context) -> Result<Option<Bytes>, SignalError> {
        Ok(match self.limit {
            Some((read_at, limit)) if context.now.duration_since(read_at) < LIMIT_GOOD_FOR => limit,
            _ => self.limit.insert((context.now, context.cgroups()?.kubepods().memory_limit()?)).1,
        })
    }
}

fn no_memory() -> SignalError {
    SignalError::Failed("the Node reports no memory".into())
}
