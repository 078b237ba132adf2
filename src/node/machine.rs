//! Readings of the whole machine, from `/proc` and `/sys`.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, PoisonError},
};

use bailiff_core::model::Bytes;
use procfs::LoadAverage;

use super::{
    Error, Result, Supply,
    cache::droppable,
    error::optional,
    file::{self, KernelFile, Text},
};

/// The kernel keeps its high watermark free, which is at least 1.5 times `vm.min_free_kbytes` in each zone.
const RESERVE_PER_LEAST_FREE: u64 = 2;
/// The cache that holds the code of the kubelet, the runtime and the agent. With less, the node stalls and nothing can kill.
const PROGRAMS: Bytes = Bytes::mib(128);

/// The kernel's number for a NUMA node.
pub type NumaNode = u32;

/// For each online CPU.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Load {
    /// Over one minute.
    pub average: f64,
    /// Tasks that run or wait for a CPU at this moment.
    pub runnable: f64,
}

#[derive(Clone, Debug)]
pub struct Machine {
    proc_root: PathBuf,
    sys_root: PathBuf,
    /// Both are read with every reading of the headroom, so they stay open.
    meminfo: Arc<Mutex<KernelFile>>,
    least_free: Arc<Mutex<KernelFile>>,
}

impl Machine {
    /// A container's own `/proc` and `/sys` will do: the files read here describe the whole machine.
    pub fn new(proc_root: &Path, sys_root: &Path) -> Self {
        let [meminfo, least_free] = ["meminfo", "sys/vm/min_free_kbytes"]
            .map(|name| Arc::new(Mutex::new(KernelFile::new(proc_root.join(name)))));
        Self { proc_root: proc_root.into(), sys_root: sys_root.into(), meminfo, least_free }
    }

    /// The kernel's own caches, such as dentries and inodes.
    pub(super) fn reclaimable_slab(&self) -> Result<Bytes> {
        self.meminfo.lock().unwrap_or_else(PoisonError::into_inner).read()?.field("SReclaimable").map(Bytes)
    }

    /// What the kernel holds and cannot drop, what it keeps free, and the least cache that the node works with.
    /// `MemAvailable` would not do: it also leaves out memory that comes back on demand, such as ZFS's cache.
    pub(super) fn kernel_needs(&self) -> Result<Bytes> {
        let least_free = self.least_free.lock().unwrap_or_else(PoisonError::into_inner).read()?.number()?;
        let mut meminfo = self.meminfo.lock().unwrap_or_else(PoisonError::into_inner);
        let held = meminfo.read()?.fields(["SUnreclaim", "PageTables", "Percpu", "VmallocUsed"])?;
        let kept_free = Bytes(least_free.saturating_mul(1024 * RESERVE_PER_LEAST_FREE));
        Ok(held.iter().filter_map(|field| field.value).map(Bytes).fold(kept_free + PROGRAMS, |sum, more| sum + more))
    }

    /// As the kubelet counts them: every thread takes a PID.
    pub fn pids(&self) -> Result<Supply> {
        let limit = |name| file::read(self.proc_root.join("sys/kernel").join(name), |text| text.number());
        let capacity = limit("pid_max")?.min(limit("threads-max")?);
        let threads = self.load_average()?.max.into();
        Ok(Supply { available: capacity.saturating_sub(threads), capacity })
    }

    /// In bytes.
    pub fn swap(&self) -> Result<Supply> {
        let path = self.proc_root.join("meminfo");
        // `procfs::Meminfo` overflows on a huge number, and refuses the whole file over one line in an unknown form.
        file::read(path.clone(), |text| {
            let [free, total] = text.fields(["SwapFree", "SwapTotal"])?;
            match total.required()? {
                0 => Err(Error::unsupported(&path, "this node has no swap")),
                capacity => Ok(Supply { available: free.required()?, capacity }),
            }
        })
    }

    pub fn load_per_core(&self) -> Result<Load> {
        let LoadAverage { one: average, cur: runnable, .. } = self.load_average()?;
        let cores = file::read(self.sys_root.join("devices/system/cpu/online"), |text| {
            text.lines().next().unwrap_or_default().split(',').try_fold(0.0, |cores, range| {
                let (first, last) = range.split_once('-').unwrap_or((range, range));
                Ok(cores + f64::from(text.parse::<u32>(last)?.saturating_sub(text.parse(first)?)) + 1.0)
            })
        })?;
        // The kernel prints hundredths, which an `f32` holds only roughly.
        let average = (f64::from(average) * 100.0).round() / 100.0;
        Ok(Load { average: average / cores, runnable: f64::from(runnable) / cores })
    }

    fn load_average(&self) -> Result<LoadAverage> {
        file::read(self.proc_root.join("loadavg"), |text| {
            let load: LoadAverage = text.parse_as()?;
            if load.one.is_finite() && load.one >= 0.0 { Ok(load) } else { Err(text.lacks("load average")) }
        })
    }

    /// Free memory, droppable cache and reclaimable slab, in bytes, of each NUMA node that has ordinary memory. Never empty.
    pub fn numa_memory(&self) -> Result<BTreeMap<NumaNode, Supply>> {
        let directory = self.sys_root.join("devices/system/node");
        let mut nodes = BTreeMap::new();
        for name in optional(file::subdirectories(&directory))?.unwrap_or_default() {
            let Some(node) = name.strip_prefix("node").and_then(|number| number.parse().ok()) else { continue };
            let supply = file::read(directory.join(name).join("meminfo"), parse_numa_node)?;
            if supply.capacity > 0 {
                nodes.insert(node, supply);
            }
        }
        if nodes.is_empty() {
            return Err(Error::unsupported(&directory, "the kernel reports no NUMA nodes"));
        }
        Ok(nodes)
    }

    pub(super) fn proc_root(&self) -> &Path {
        &self.proc_root
    }
}

fn parse_numa_node(text: Text) -> Result<Supply> {
    let fields =
        text.fields(["MemTotal", "MemFree", "Inactive(file)", "Active(file)", "Dirty", "Writeback", "SReclaimable"])?;
    let [total, free, inactive, active, dirty, writeback, slab] = fields.map(|field| field.required().map(Bytes));
    let available = free? + slab? + droppable(inactive?, active?, dirty? + writeback?);
    Ok(Supply { available: available.0, capacity: total?.0 })
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::node::fixtures::{FakeNode, Kind};

    #[test]
    fn pids_are_bounded_by_the_lower_of_the_kernels_two_limits() {
        let node = FakeNode::new(Kind::USUAL);
        assert_eq!(node.machine().pids(), Ok(Supply { available: 32000, capacity: 32768 }));
        node.write("proc/sys/kernel/threads-max", "500\n");
        assert_eq!(node.machine().pids(), Ok(Supply { available: 0, capacity: 500 }));
    }

    #[test]
    fn load_is_shared_among_the_online_cores() {
        assert_eq!(
            FakeNode::new(Kind::USUAL).machine().load_per_core(),
            Ok(Load { average: 0.5, runnable: 2.0 / 6.0 })
        );
    }

    #[test]
    fn a_node_without_swap_has_no_reading_rather_than_none_available() {
        let node = FakeNode::new(Kind::USUAL);
        assert_eq!(node.machine().swap(), Ok(Supply { available: 1 << 20, capacity: 2 << 20 }));
        node.write("proc/meminfo", "SwapTotal: 0 kB\nSwapFree: 0 kB\n");
        assert!(node.machine().swap().unwrap_err().is_unsupported());
    }

    #[test]
    fn a_numa_node_without_memory_is_not_one_that_has_run_out() {
        let node = FakeNode::new(Kind::USUAL);
        let supply = |kib: u64| Supply { available: kib << 10, capacity: 4 << 20 };
        assert_eq!(node.machine().numa_memory(), Ok([(0, supply(1053)), (1, supply(153))].into()));
        fs::remove_dir_all(node.path("sys/devices/system/node")).unwrap();
        assert!(node.machine().numa_memory().unwrap_err().is_unsupported());
    }
}
