//! `bailiff pause` and `bailiff resume`.

use std::time::Duration;

use bailiff_core::{
    api::{
        DateTime,
        pause::{ActivePause, Pause, PauseSpec, Scope},
    },
    config::values::parse_duration,
    effects::{CallError, Guarded},
    model::{Selector, text::short_hash},
};
use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::{
    Api, ResourceExt,
    api::{DeleteParams, ListParams, Patch, PatchParams},
};

use super::{
    Failure,
    lookup::Lookup,
    output::{note, say},
};
use crate::kube::{Target, call};

#[derive(clap::Args)]
pub struct PauseArgs {
    /// Pause only the nodes with these labels
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<Selector>,
    /// Why, for whoever finds the pause
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
    /// End by itself after this long
    #[arg(long = "for", value_name = "DURATION", value_parser = parse_duration, conflicts_with = "until")]
    duration: Option<Duration>,
    /// End by itself at this time, such as 2027-01-01T06:00:00Z
    #[arg(long, value_name = "TIME")]
    until: Option<Timestamp>,
    /// Stop only pressure rules, and let drains go on
    #[arg(long)]
    pressure_only: bool,
}

#[derive(clap::Args)]
pub struct ResumeArgs {
    /// End only the pauses that were given this selector [default: every pause]
    #[arg(short = 'l', long, value_name = "SELECTOR")]
    selector: Option<Selector>,
}

pub async fn pause(args: PauseArgs, target: &Target) -> Result<(), Failure> {
    let now = Timestamp::now();
    let until = args.duration.map(|duration| now.checked_add(duration)).transpose()?.or(args.until);
    if let Some(until) = until.filter(|&until| until <= now) {
        return Err(Failure::input(format_args!("the pause would have ended already, at {until}; give a later time")));
    }
    let selector = args.selector.filter(|selector| !selector.matches_everything());
    let spec = PauseSpec {
        node_selector: selector.as_ref().map(LabelSelector::from),
        until: until.map(DateTime),
        reason: args.reason,
        scope: if args.pressure_only { Scope::Pressure } else { Scope::All },
    };
    let name = name_for(&spec)?;
    let lookup = Lookup::new(target.connect().await?);
    let pauses = Api::<Pause>::all(lookup.client.clone());
    let params = PatchParams::apply("bailiff").force();
    call(pauses.patch(&name, &params, &Patch::Apply(Pause::new(&name, spec)))).await.map_err(explain)?;
    let nodes = if selector.is_some() { "the matching nodes" } else { "every node" };
    let end = until.map_or_else(|| "`bailiff resume`".to_owned(), |until| format!("{until:.0}"));
    say(format_args!("pause/{name} is in force on {nodes} until {end}"));
    // After the write, so that it cannot delay the pause. It is no error, since the nodes may be yet to join.
    if let Some(selector) = selector
        && lookup.nodes(&selector).await.is_ok_and(|nodes| nodes.is_empty())
    {
        note(format_args!("warning: no node matches {selector}, so this pauses nothing yet"));
    }
    Ok(())
}

/// Pausing the same nodes in the same scope again rewrites one object; any other pause is left as it is.
fn name_for(spec: &PauseSpec) -> serde_json::Result<String> {
    let scope = if spec.scope == Scope::Pressure { "pressure-" } else { "" };
    Ok(match &spec.node_selector {
        Some(selector) => format!("{scope}nodes-{}", short_hash(&serde_json::to_vec(selector)?)),
        None => format!("{scope}cluster"),
    })
}

pub async fn resume(args: ResumeArgs, target: &Target) -> Result<(), Failure> {
    let api = Api::<Guarded<Pause>>::all(target.connect().await?);
    let pauses = call(api.list(&ListParams::default())).await.map_err(explain)?.items;
    let wanted = args.selector.as_ref().map(LabelSelector::from);
    let mut ended = 0;
    for object in pauses {
        let name = object.name_any();
        let pause = ActivePause::from(object.0);
        if wanted.as_ref().is_none_or(|wanted| *wanted == LabelSelector::from(&pause.nodes)) {
            match call(api.delete(&name, &DeleteParams::default())).await {
                Err(error) if !error.is_not_found() => return Err(error.into()),
                _ => say(format_args!("pause/{name} ended")),
            }
            ended += 1;
        } else if !pause.has_ended(Timestamp::now()) {
            note(format_args!("pause/{name} has another selector, and stays in force"));
        }
    }
    match (ended, wanted) {
        (0, Some(_)) => return Err(Failure::job("no pause has this selector; `bailiff resume` alone ends them all")),
        (0, None) => say("nothing is paused"),
        _ => {}
    }
    Ok(())
}

fn explain(error: CallError) -> Failure {
    match error.is_not_found() {
        true => Failure::job("this cluster has no Pause resource; install bailiff first"),
        false => error.into(),
    }
}
