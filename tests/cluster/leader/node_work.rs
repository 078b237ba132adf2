//! The work on a drained node: `job`, `--exec`, and the shipped reboot.

use std::{fs, process::Stdio};

use lab::harness::prelude::*;
use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};
use tokio::process::Child;

use super::{SOON, await_drain_of, await_phase, process::Rescheduler, write};

const NO_LIMITS: &str = "budget: {maxUnavailable: 100%, delay: 0s}";

#[test]
fn a_job_runs_once_on_each_emptied_node_although_the_leader_is_killed() {
    scenario(async |cluster| {
        let (one, two) = (cluster.node(1)?, cluster.node(2)?);
        let record = tempfile::tempdir_in(cluster.lab()?.path(""))?;
        cluster.set_chart_values(&["rescheduler.rights.jobs=true"])?;
        cluster.start_agents("rules: []").await?;
        let mut rescheduler = Rescheduler::lead(cluster, NO_LIMITS).await?;
        let report = Workload::new("report").steps(&["await-trigger", "exit code=0"]).on(one);
        cluster.apply([report.job()]).await?;
        let running = cluster.await_ready(&report, 1).await?;
        let patch = Workload::new("patch").volume("record", json!({"hostPath": {"path": record.path()}}));
        let patch =
            patch.shell("echo $NODE $(cat /etc/hostname) >>/record/runs; until [ -e /record/go ]; do sleep 0.2; done");
        let job = json!({"spec": patch.spec(json!({"hostNetwork": true})).job()["spec"]});
        write(cluster, "Maintenance", "m", json!({"nodeSelector": {}, "drain": {"waitForJobs": "1h"}, "job": job}))
            .await?;

        let says = async || Ok(cluster.bailiff(&["status"]).await?.success()?.contains("report"));
        eventually("the drain to wait for the report", SOON, says).await?;
        assert!(cluster.untouched(&running).await? && !record.path().join("runs").exists());
        cluster.trigger(&running[0]).await?;
        eventually("the first Job", SOON, async || Ok(record.path().join("runs").exists())).await?;
        rescheduler.kill().await?;
        fs::write(record.path().join("go"), "")?;
        rescheduler.restart().await?;

        let status = await_phase(cluster, "Maintenance", "m", "Complete", PATIENCE).await?;
        assert_eq!(status["nodes"]["done"], 2, "{status}");
        assert_eq!(fs::read_to_string(record.path().join("runs"))?, format!("{one} {one}\n{two} {two}\n"));
        assert_eq!(
            cluster.kubectl(&["get", "job/report", "-o=jsonpath={.status.succeeded}/{.status.failed}"]).await?,
            "1/"
        );
        Ok(())
    });
}

#[test]
fn two_terminals_run_a_command_once_on_each_emptied_node_and_its_failure_keeps_the_node_cordoned() {
    scenario(async |cluster| {
        let (one, two) = (cluster.node(1)?, cluster.node(2)?);
        cluster.start_agents("rules: []").await?;
        let _rescheduler = Rescheduler::lead(cluster, NO_LIMITS).await?;
        cluster.deploy(&Workload::new("web"), 2).await?;
        let count = "kubectl get pods -A -l app=web --field-selector spec.nodeName=$NODE -o name | wc -l";
        let command = format!("echo \"patching $NODE beside $({count}) pods\"; [ $NODE = {one} ]");

        let terminal = async || cluster.bailiff(&["drain", "-l", "kubernetes.io/os", "--exec", &command]).await;
        let onlooker = async {
            await_drain_of(cluster, one).await?;
            terminal().await
        };
        let (finished, second) = tokio::try_join!(terminal(), onlooker)?;

        let told = [&finished.stdout, &finished.stderr, &second.stdout].map(String::as_str).concat();
        let mut runs = Vec::from_iter(told.lines().filter(|line| line.starts_with("patching")));
        runs.sort_unstable();
        assert_eq!(runs, [one, two].map(|node| format!("patching {node} beside 0 pods")), "{told}");
        assert!(finished.code == Some(1) && told.contains("ended with exit status: 1"), "{told}");
        assert!(!cluster.is_cordoned(one).await? && cluster.is_cordoned(two).await?);
        Ok(())
    });
}

#[test]
fn a_stopped_terminal_leaves_no_command_running_and_no_node_counts_as_done_without_it() {
    scenario(async |cluster| {
        let (one, two) = (cluster.node(1)?, cluster.node(2)?);
        cluster.start_agents("rules: []").await?;
        let _rescheduler = Rescheduler::lead(cluster, NO_LIMITS).await?;
        let dir = tempfile::tempdir()?;
        let command = "echo $NODE >>runs; for _ in $(seq 1200); do [ -e go ] && exit; sleep 0.1; done; exit 1";
        let line = ["drain", "-l", "kubernetes.io/os", "--exec", command];
        let begin = async |runs: String| {
            let mut terminal = cluster.bailiff_command(&line)?;
            let child =
                terminal.current_dir(&dir).process_group(0).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
            let has_begun = async || Ok(fs::read_to_string(dir.path().join("runs"))? == runs);
            eventually("the command to begin", SOON, has_begun).await?;
            anyhow::Ok((Pid::from_raw(child.id().context("it ended by itself")?.try_into()?), child))
        };
        let has_detached = async |child: Child| {
            anyhow::Ok(String::from_utf8(child.wait_with_output().await?.stderr)?.contains("detached"))
        };

        let (pid, child) = begin(format!("{one}\n")).await?;
        let refused = cluster.bailiff(&[&line[..], &["--cancel"]].concat()).await?;
        assert!(refused.code == Some(1) && refused.stderr.contains(&format!("at work on {one}")), "{}", refused.stderr);
        // Ctrl-C ends the command too, which is then run again within less than the minute of its claim.
        killpg(pid, Signal::SIGINT)?;
        assert!(has_detached(child).await?);
        let (pid, mut child) = begin(format!("{one}\n{one}\n")).await?;

        kill(pid, Signal::SIGTERM)?;
        consistently("it waits for its command", secs(2), async || Ok(child.try_wait()?.is_none())).await?;
        fs::write(dir.path().join("go"), "")?;
        assert!(has_detached(child).await?);

        let message = async || cluster.kubectl(&["get", "maintenances", "-o=jsonpath={..message}"]).await;
        let awaits = format!("{two} awaits the command");
        eventually("the next node's turn", SOON, async || Ok(message().await?.contains(&awaits))).await?;
        cluster.set_cordon(two, false).await?;
        let failed = format!("{two}: its drain was ended before the node was through with its command");
        eventually("that node to fail", SOON, async || Ok(message().await?.contains(&failed))).await?;
        assert_eq!(fs::read_to_string(dir.path().join("runs"))?, format!("{one}\n{one}\n"));
        Ok(())
    });
}

mod vm {
    use lab::{cargo, image::BUSYBOX_IMAGE};

    use super::*;

    #[test]
    fn the_shipped_job_reboots_a_node_that_asks_once_and_it_rejoins() {
        scenario(async |cluster| {
            let (name, values) = (cluster.node(1)?, fs::read_to_string(cargo::root().join("deploy/reboot.yaml"))?);
            let machine = cluster.lab()?.node(name)?;
            let mut values: Value = serde_saphyr::from_str(&values.replace("busybox:1.37", BUSYBOX_IMAGE))?;
            let sentinel = values["agent"]["rebootSentinel"].as_str().context("no sentinel")?.to_owned();
            let mut config = values["rescheduler"]["config"].take();
            config["strategies"][0]["windows"][0] = json!({"start": "00:00", "end": "24:00"});
            config["strategies"][0]["condition"]["for"] = "1s".into();
            cluster.set_chart_values(&["rescheduler.rights.jobs=true", &format!("agent.rebootSentinel={sentinel}")])?;
            cluster.start_agents("rules: []").await?;
            let web = Workload::new("web");
            let before = cluster.deploy_on(name, &web, 1).await?;
            let _rescheduler = Rescheduler::lead(cluster, &serde_saphyr::to_string(&config)?).await?;
            let boot = || machine.shell("cat /proc/sys/kernel/random/boot_id");
            let first_boot = boot()?;

            machine.shell(&format!("touch {sentinel}"))?;
            cluster.await_gone(&before[0], PATIENCE).await?;
            let second_boot =
                eventually("the reboot", secs(300), async || Ok(Some(boot()?).filter(|it| *it != first_boot))).await?;
            eventually("the node to be given back", secs(300), async || Ok(!cluster.is_cordoned(name).await?)).await?;

            cluster.deploy_on(name, &Workload::new("newcomer"), 1).await?;
            let is_at_rest = async || Ok(!cluster.is_cordoned(name).await? && boot()? == second_boot);
            consistently("there is no second reboot", secs(20), is_at_rest).await?;
            let node = format!("node/{name}");
            let condition = "-o=jsonpath={.status.conditions[?(@.type=='RebootRequired')].status}";
            assert_ne!(cluster.kubectl(&["get", &node, condition]).await?, "True");
            Ok(())
        });
    }
}
