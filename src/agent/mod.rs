//! The host of the core's agent: gives it the clocks, the API server, the node and the cloud.

mod explain;
mod node_checks;
mod options;
mod rules;
mod sentinel;
mod state;
mod uninstall;

use std::{convert::Infallible, pin::pin, time::Duration};

use bailiff_core::{
    agent::{Agent, AgentConfig},
    config::Problem,
    eviction::NodeCall,
    metrics,
};
use futures::{StreamExt, stream};
use kube::Client;
pub use options::Options;
use rules::RulesThread;
use state::StateFile;
use tokio::sync::watch;

use crate::{
    cloud,
    config::Reloader,
    kube::Driver,
    node::{
        CgroupMount, Machine,
        gauges::Roots,
        logs,
        plugin::Plugins,
        processes::ProcessFinder,
        restrainer::{Release, Restrainer},
        runtime::Runtime,
        usage::UsageCounter,
    },
    telemetry::{Health, Readiness, serve_probes, termination},
};

/// For the last events to be written.
const STOP_DEADLINE: Duration = Duration::from_secs(2);

/// Below the host's root. A reboot empties it, which is when the pods start afresh too.
const STATE_DIRECTORY: &str = "run/bailiff/state";
const LAST_GOOD_CONFIG: &str = "config.yaml";
const HISTORY: &str = "history.json";
const RESTRAINTS: &str = "restraints.json";

/// A bad file is an error only on a node that knows no good one.
pub fn open_config(options: &Options) -> Result<Reloader<AgentConfig>, Problem> {
    let last_good = std::fs::read(options.host_root.join(STATE_DIRECTORY).join(LAST_GOOD_CONFIG)).ok();
    Reloader::open_or(&options.config, AgentConfig::parse, last_good)
}

/// Before all else, so that an agent which cannot start still frees the pods that the last one held.
pub fn open_restraints(options: &Options) -> (Restrainer, Release) {
    let record = options.host_root.join(STATE_DIRECTORY).join(RESTRAINTS);
    let (restrainer, release) = Restrainer::open(cgroups(options), record);
    restrainer.release_on_panic();
    (restrainer, release)
}

/// Runs until SIGTERM.
pub async fn run(
    options: Options,
    file: Reloader<AgentConfig>,
    (restrainer, release): (Restrainer, Release),
    client: Client,
) -> anyhow::Result<()> {
    let (terminated, health) = (termination()?, Health::default());
    let version = env!("CARGO_PKG_VERSION");
    tracing::info!(version, node = options.node_name, config = file.hash(), "the agent is starting");

    let (mut agent, mut rules) = Agent::new(options.node_name.as_str().into(), options.own_pod(), file.config());
    rules.grant(&options.relief);
    serve_probes(options.listen, health.clone(), metrics::of_agent(), vec![file.metrics(), agent.metrics()]).await?;
    metrics::start_agent_counters();
    let last_good = StateFile::open(&options.host_root.join(STATE_DIRECTORY), LAST_GOOD_CONFIG)?;
    let (pods, plugin_settings) = (watch::Sender::default(), watch::Sender::default());
    let plugins = Plugins {
        node: options.node_name.as_str().into(),
        pods: pods.subscribe(),
        default_directory: options.host_root.join("run/bailiff/plugins"),
        reports: watch::Sender::default(),
    };
    let mut reports = plugins.reports.subscribe();
    let history = StateFile::open(&options.host_root.join(STATE_DIRECTORY), HISTORY)?;
    let mut rules =
        RulesThread::start(rules, history, restrainer, roots(&options), reports.clone(), health.heartbeat("pressure"))?;
    let usage = UsageCounter { cgroups: cgroups(&options), machine: Machine::new(&options.proc_root, "/sys".as_ref()) };
    let explanations = explain::listen(options.explain_listen, rules.explainer(), usage.clone()).await?;
    let node = ProcessFinder::new(cgroups(&options), runtime(&options));

    let mut driver = Driver::new(client.clone());
    let serve = async {
        let (heartbeat, mut edits) =
            (health.heartbeat("agent"), pin!(stream::iter([file.version()]).chain(file.edits())));
        let mut readiness = Readiness::OnLastGoodConfig;
        let (approve, approved) = watch::channel(None);
        let (mut notice_settings, mut notices) = (None, cloud::poll(None, &approved));
        let mut sentinel = pin!(sentinel::watch(options.reboot_sentinel.as_deref()));
        loop {
            heartbeat.beat();
            driver
                .step(&mut agent)
                .into_iter()
                .for_each(|call| answer(&mut driver, &node, &usage, &options.host_root, call));
            if agent.has_news_for_rules() {
                rules.wake();
                pods.send_replace(agent.pods().unwrap_or_default());
            }
            approve.send_replace(agent.approved_event().map(Into::into));
            if let Some(config) = agent.config() {
                health.set_readiness(readiness);
                if *plugin_settings.borrow() != config.plugins {
                    plugin_settings.send_replace(config.plugins.clone());
                }
                if notice_settings != config.notices {
                    (notice_settings, notices) =
                        (config.notices.clone(), cloud::poll(config.notices.as_ref(), &approved));
                }
            }
            tokio::select! {
                () = driver.until_due() => {}
                news = rules.news() => news?,
                Ok(()) = reports.changed() => rules.wake(),
                Some(edit) = edits.next() => agent.reconfigure(edit.map(|version| {
                    last_good.write(version.bytes);
                    readiness = Readiness::Ready;
                    version.config
                })),
                Some((feed, reading)) = notices.next() => agent.hear(feed, reading),
                Some(exists) = sentinel.next() => agent.set_reboot_required(exists),
            }
        }
    };
    tokio::select! {
        failure = serve => return anyhow::Result::map(failure, |never: Infallible| match never {}),
        never = explanations => match never {},
        never = plugins.run(plugin_settings.subscribe()) => match never {},
        never = node_checks::watch(&node.cgroups, &node.runtime) => match never {},
        () = terminated => tracing::info!("the agent is stopping"),
    }

    drop((rules, release));
    agent.stop();
    let stopped = driver.run_until(&mut agent, |agent| agent.has_stopped().then_some(()));
    let is_uninstalled = uninstall::is_under_way(client, options.own_pod(), STOP_DEADLINE);
    if let (_, true) = tokio::join!(tokio::time::timeout(STOP_DEADLINE, stopped), is_uninstalled) {
        uninstall::remove_files(&options.host_root.join(STATE_DIRECTORY), [LAST_GOOD_CONFIG, HISTORY]);
    }
    Ok(())
}

const LOG_DEADLINE: std::time::Duration = std::time::Duration::from_secs(2);

fn answer(driver: &mut Driver, node: &ProcessFinder, usage: &UsageCounter, host: &std::path::Path, call: NodeCall) {
    let node = node.clone();
    match call {
        NodeCall::StopContainers(order, to) => {
            driver.answer(to, async move { node.runtime.stop_containers(&order).await })
        }
        NodeCall::ReadLog(request, to) => {
            let host = host.to_owned();
            driver.answer(to, async move {
                let reading = tokio::task::spawn_blocking(move || logs::last_lines(&host, &request));
                let lines = async { anyhow::Ok(tokio::time::timeout(LOG_DEADLINE, reading).await???) }.await;
                lines
                    .inspect_err(|error| tracing::warn!(%error, "cannot read a log in /var/log/pods"))
                    .unwrap_or_default()
            })
        }
        NodeCall::CountUsage(to) => driver.answer(to, usage.clone().count()),
        NodeCall::FindProcesses(pod, to) => driver.answer(to, async move { node.of_pod(&pod).await }),
        NodeCall::ListPodsWithProcesses(to) => driver.answer(to, async move { node.pods_with_processes().await }),
    }
}

fn roots(options @ Options { proc_root, host_root, .. }: &Options) -> Roots {
    Roots {
        proc: proc_root.clone(),
        sys: "/sys".into(),
        cgroup: cgroups(options),
        host: host_root.clone(),
        runtime: runtime(options),
    }
}

fn cgroups(options: &Options) -> CgroupMount {
    match options.own_pod() {
        Some(_) => CgroupMount::seen_from_a_pod(&options.cgroup_root),
        None => CgroupMount::new(&options.cgroup_root),
    }
}

fn runtime(options: &Options) -> Runtime {
    options.runtime_endpoint.as_deref().map_or_else(|| Runtime::discover(&options.host_root), Runtime::at)
}
