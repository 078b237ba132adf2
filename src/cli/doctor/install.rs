//! The cluster-wide objects, against those that this version ships.

use anyhow::Context;
use futures::future::try_join_all;
use k8s_openapi::{
    api::{
        admissionregistration::v1::ValidatingAdmissionPolicyBinding,
        apps::v1::{DaemonSet, Deployment},
        authorization::v1::{ResourceAttributes, SubjectAccessReview, SubjectAccessReviewSpec},
        core::v1::Event,
        rbac::v1::{ClusterRole, PolicyRule},
    },
    apiextensions_apiserver::pkg::apis::apiextensions::v1::CustomResourceDefinition,
};
use kube::{Api, ResourceExt, api::ListParams};

use super::Finding;
use crate::{
    cli::{
        installation::{AGENT, RESCHEDULER},
        lookup::Lookup,
        manifests::shipped,
    },
    kube::call,
};

pub const REINSTALL: &str =
    "install this version: `helm upgrade`, or `bailiff manifests --image IMAGE | kubectl apply -f -`";

pub async fn check(lookup: &Lookup) -> Vec<Finding> {
    let (definitions, agent, policy, rescheduler) =
        tokio::join!(definitions(lookup), rights(lookup, AGENT), policy(lookup), rescheduler(lookup));
    let checks = [("definitions", definitions), ("rights", agent), ("admission", policy), ("rescheduler", rescheduler)];
    let refused = refused_agents(lookup).await.transpose().map(|found| ("agent", found));
    let checks = checks.into_iter().chain(refused);
    checks.map(|(check, found)| found.unwrap_or_else(|error| Finding::unchecked(check, &error))).collect()
}

/// A pod that admission refuses never exists, and only an event on its DaemonSet says why.
async fn refused_agents(lookup: &Lookup) -> anyhow::Result<Option<Finding>> {
    let Some(namespace) = lookup.namespace_of(AGENT).await? else { return Ok(None) };
    let set = call(Api::<DaemonSet>::namespaced(lookup.client.clone(), &namespace).get_opt(AGENT)).await?;
    let is_short = |set: &DaemonSet| {
        set.status.as_ref().is_none_or(|it| it.current_number_scheduled < it.desired_number_scheduled.max(1))
    };
    let Some(uid) = set.filter(is_short).and_then(|set| set.metadata.uid) else { return Ok(None) };
    let failures = ListParams::default().fields(&format!("reason=FailedCreate,involvedObject.uid={uid}"));
    let events = lookup.list_in::<Event>(&Api::namespaced(lookup.client.clone(), &namespace), failures).await?;
    let latest = events.into_iter().flatten().max_by_key(|event| event.last_timestamp.clone());
    Ok(latest.and_then(|event| event.message).map(|why| {
        let fix = match why.contains("PodSecurity") {
            true => {
                format!("kubectl label --overwrite namespace {namespace} pod-security.kubernetes.io/enforce=privileged")
            }
            false => {
                format!("exempt {namespace} from that policy, or install with your platform's file in deploy/platforms")
            }
        };
        Finding::problem("agent", format!("its pods are not admitted: {why}"), fix)
    }))
}

async fn definitions(lookup: &Lookup) -> anyhow::Result<Finding> {
    let api = Api::<CustomResourceDefinition>::all(lookup.client.clone());
    let schemas = |definition: CustomResourceDefinition| -> Vec<_> {
        definition.spec.versions.into_iter().map(|version| (version.name, version.schema)).collect()
    };
    let (mut current, mut faults) = (Vec::new(), Vec::new());
    for wanted in shipped::<CustomResourceDefinition>()? {
        let kind = wanted.spec.names.kind.clone();
        match call(api.get_opt(&wanted.name_any())).await?.map(schemas) {
            None => faults.push(format!("{kind} is missing")),
            Some(installed) if installed != schemas(wanted) => faults.push(format!("{kind} is of another version")),
            Some(_) => current.push(kind),
        }
    }
    Ok(match faults.is_empty() {
        true => Finding::ok("definitions", current.join(", ")),
        false => Finding::problem("definitions", faults.join("; "), REINSTALL),
    })
}

/// Asks the API server about each right, so that any way of granting it counts.
async fn rights(lookup: &Lookup, account: &str) -> anyhow::Result<Finding> {
    let Some(namespace) = lookup.namespace_of(account).await? else {
        return Ok(Finding::problem("rights", format!("there is no ClusterRoleBinding {account}"), REINSTALL));
    };
    let role = shipped::<ClusterRole>()?.into_iter().find(|role| role.name_any() == account);
    let rules = role.and_then(|role| role.rules).context("this build has no such role")?;
    let user = format!("system:serviceaccount:{namespace}:{account}");
    let answers = try_join_all(rules.iter().flat_map(each_right).map(|right| lacking(lookup, &user, right))).await?;
    let lacking: Vec<_> = answers.into_iter().flatten().collect();
    Ok(match lacking.is_empty() {
        true => Finding::ok("rights", format!("{account} has all that it needs")),
        false => Finding::problem("rights", format!("{account} may not {}", lacking.join(", ")), REINSTALL),
    })
}

fn each_right(rule: &PolicyRule) -> impl Iterator<Item = ResourceAttributes> {
    let group = rule.api_groups.iter().flatten().next();
    rule.resources.iter().flatten().flat_map(move |path| {
        let (resource, subresource) = path.split_once('/').unwrap_or((path, ""));
        rule.verbs.iter().map(move |verb| ResourceAttributes {
            group: group.cloned(),
            resource: Some(resource.into()),
            subresource: Some(subresource.into()),
            verb: Some(verb.clone()),
            ..Default::default()
        })
    })
}

async fn lacking(lookup: &Lookup, user: &str, right: ResourceAttributes) -> anyhow::Result<Option<String>> {
    let [verb, resource, subresource] =
        [&right.verb, &right.resource, &right.subresource].map(|part| part.clone().unwrap_or_default());
    let words = format!("{verb} {resource}/{subresource}").trim_end_matches('/').to_owned();
    let spec = SubjectAccessReviewSpec {
        user: Some(user.into()),
        groups: Some(vec!["system:serviceaccounts".into(), "system:authenticated".into()]),
        resource_attributes: Some(right),
        ..Default::default()
    };
    let review = SubjectAccessReview { spec, ..Default::default() };
    let answer = call(Api::all(lookup.client.clone()).create(&Default::default(), &review)).await?;
    Ok((!answer.status.is_some_and(|status| status.allowed)).then_some(words))
}

async fn policy(lookup: &Lookup) -> anyhow::Result<Finding> {
    let api = Api::<ValidatingAdmissionPolicyBinding>::all(lookup.client.clone());
    for binding in shipped::<ValidatingAdmissionPolicyBinding>()? {
        let name = binding.name_any();
        if call(api.get_opt(&name)).await?.is_none() {
            let message = format!("the policy binding {name} is missing, so one node's token reaches every node");
            return Ok(Finding::warning("admission", message, "set the chart's admissionPolicy.enabled"));
        }
    }
    Ok(Finding::ok("admission", "each agent is held to its own node"))
}

async fn rescheduler(lookup: &Lookup) -> anyhow::Result<Finding> {
    let ours = ListParams::default().labels("app.kubernetes.io/name=bailiff,app.kubernetes.io/component=rescheduler");
    let Some(deployment) = lookup.list::<Deployment>(ours).await?.into_iter().flatten().next() else {
        return Ok(Finding::ok("rescheduler", "not installed; the agents do not need it"));
    };
    let rights = rights(lookup, RESCHEDULER).await?;
    let namespace = deployment.namespace().unwrap_or_default();
    let status = deployment.status.unwrap_or_default();
    let refusal =
        status.conditions.into_iter().flatten().find(|it| it.type_ == "ReplicaFailure" && it.status == "True");
    Ok(match (status.ready_replicas.unwrap_or(0), refusal.and_then(|it| it.message)) {
        _ if rights.fix.is_some() => rights,
        (0, Some(why)) => {
            let fix = format!("exempt {namespace} from that policy, or set the chart's rescheduler.securityContext");
            Finding::problem("rescheduler", format!("its pods are not admitted: {why}"), fix)
        }
        (0, None) => {
            let fix = format!("see `kubectl -n {namespace} logs deployment/bailiff-rescheduler`");
            Finding::problem("rescheduler", "no replica is ready", fix)
        }
        (ready, _) => {
            Finding::ok("rescheduler", format!("ready replicas: {ready}, with all the rights that they need"))
        }
    })
}
