"""The preset `gcloud`: listing and describing common resources.

Listing is not safe by itself. A cluster's record can hold its client key, a machine's its start-up script, and a
service's its environment; `--format=value(...)` would print one bare, where no mask could tell it from a name, and
`--filter` could spell one out by trial. So we choose the fields, and a filter may read only names, states and labels.
"""

import re
from dataclasses import replace

from history_mcp.features.models.shell.rules import VALUE, CommandRule

# For each group: the flags that say where, the fields of a list, and those that `describe` adds.
_GROUPS = {
    "projects": ("", "projectId,name,lifecycleState,labels", "projectNumber,parent,createTime"),
    "container clusters": (
        "location region zone",
        "name,location,status,currentMasterVersion,currentNodeCount,resourceLabels",
        "network,subnetwork,autopilot,releaseChannel,createTime,nodePools[].name,nodePools[].version",
    ),
    "container node-pools": (
        "cluster location region zone",
        "name,status,version,config.machineType",
        "autoscaling,management,locations,initialNodeCount,config.diskSizeGb,config.serviceAccount",
    ),
    "compute instances": (
        "zone",
        "name,zone.basename(),status,machineType.basename(),labels",
        "creationTimestamp,tags.items,networkInterfaces[].networkIP,networkInterfaces[].accessConfigs[].natIP,"
        "serviceAccounts[].email,disks[].deviceName,disks[].diskSizeGb",
    ),
    "compute disks": ("zone region", "name,zone.basename(),status,sizeGb,type.basename(),labels", "users,sourceImage"),
    "compute networks": ("", "name,autoCreateSubnetworks,routingConfig", "subnetworks,mtu,peerings[].network"),
    "compute networks subnets": (
        "region",
        "name,region.basename(),network.basename(),ipCidrRange",
        "secondaryIpRanges,privateIpGoogleAccess,purpose",
    ),
    "compute firewall-rules": (
        "",
        "name,network.basename(),direction,allowed,denied,sourceRanges,disabled",
        "priority,destinationRanges,sourceTags,targetTags",
    ),
    "compute addresses": ("region", "name,region.basename(),address,addressType,status", "users,purpose,labels"),
    "sql instances": (
        "",
        "name,region,state,databaseVersion,settings.tier,settings.userLabels",
        "ipAddresses,connectionName,replicaNames,settings.availabilityType,settings.dataDiskSizeGb,"
        "settings.backupConfiguration",
    ),
    "run services": (
        "region",
        "metadata.name,metadata.labels,status.url,status.latestReadyRevisionName",
        "status.traffic,status.conditions,spec.template.spec.serviceAccountName,"
        "spec.template.spec.containers[].image,spec.template.spec.containers[].resources",
    ),
    "functions": (
        "region",
        "name,state,status,runtime,buildConfig.runtime,labels",
        "updateTime,serviceConfig.availableMemory,serviceConfig.serviceAccountEmail,eventTrigger.eventType",
    ),
    "storage buckets": ("", "name,location,default_storage_class,labels", "creation_time,lifecycle_config"),
    "pubsub topics": ("", "name,labels", "messageRetentionDuration,kmsKeyName"),
    "dns managed-zones": ("", "name,dnsName,visibility,labels", "nameServers,creationTime"),
    "iam service-accounts": ("", "email,displayName,disabled", "projectId,uniqueId"),
}
# These lists take the place flags that `describe` takes; the others cover every place.
_LISTED_BY_PLACE = ("container clusters", "container node-pools", "run services")

_KEY = r"(?:name|status|state|location|region|zone|projectId|(?:labels|resourceLabels)\.[a-z][a-z0-9_-]{0,62})"
_TERM = rf"{_KEY}(?:!=|[=:])[A-Za-z0-9_.*-]{{1,100}}"
_FILTER = re.compile(rf"{_TERM}(?: (?:AND|OR) {_TERM}){{0,7}}")
_BUCKET = re.compile(r"gs://[a-z0-9][a-z0-9_.-]{1,220}/?")
# Models add these by habit. Refusing them would only cost a step, since we set the format and turn prompts off.
_IGNORED_FLAGS = {"--format": re.compile(r"json|yaml|text|table|value\(name\)"), "--quiet": None}
_LIMIT = re.compile(r"[1-9][0-9]{0,3}")

_VARIABLES = (
    *("CLOUDSDK_CONFIG", "CLOUDSDK_ACTIVE_CONFIG_NAME", "CLOUDSDK_PYTHON"),
    *("CLOUDSDK_CORE_PROJECT", "CLOUDSDK_COMPUTE_REGION", "CLOUDSDK_COMPUTE_ZONE"),
)
# These beat the user's gcloud configuration, which may log each request with its token. Without prompts, some
# commands would enable an API that they find disabled.
_ENVIRONMENT = {
    "CLOUDSDK_CORE_LOG_HTTP": "false",
    "CLOUDSDK_CORE_VERBOSITY": "warning",
    "CLOUDSDK_CORE_DISABLE_PROMPTS": "true",
    "CLOUDSDK_CORE_SHOULD_PROMPT_TO_ENABLE_API": "false",
    "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
}

SUMMARY = (
    "gcloud GROUP list [--project=ID] [--filter=labels.env=prod] [--limit=N]\n"
    "gcloud GROUP describe NAME [--project=ID], with --zone, --region or --location where needed; never --format\n"
    f"GROUP: {', '.join(_GROUPS)}"
)


def with_environment(rule: CommandRule) -> CommandRule:
    """Give any rule that runs gcloud, the user's own too, the variables that gcloud needs."""
    is_gcloud = rule.words[0].rpartition("/")[2] == "gcloud"
    return replace(rule, variables=_VARIABLES, environment=_ENVIRONMENT) if is_gcloud else rule


def _rule(group: str, verb: str) -> CommandRule:
    places, fields, details = _GROUPS[group]
    is_list = verb == "list"
    named = ["project", *(places.split() if not is_list or group in _LISTED_BY_PLACE else ())]
    flags = {f"--{name}": VALUE for name in named} | ({"--filter": _FILTER, "--limit": _LIMIT} if is_list else {})
    name = "" if is_list else " gs://NAME" if group == "storage buckets" else " NAME"
    usage = f"gcloud {group} {verb}{name} " + " ".join(f"[--{name}=VALUE]" for name in named)
    filters = " [--limit=N] [--filter='KEY=VALUE AND KEY:VALUE'], KEY being name, status, zone or labels.NAME"
    return CommandRule(
        usage + filters if is_list else usage,
        ("gcloud", *group.split(), verb),
        names=range(1) if is_list else range(1, 2),
        flags=flags | _IGNORED_FLAGS,
        dropped=frozenset(_IGNORED_FLAGS),
        name_pattern=_BUCKET if group == "storage buckets" else VALUE,
        is_vetted=True,
        appended=(f"--format=yaml({fields if is_list else f'{fields},{details}'})",),
    )


RULES = tuple(with_environment(_rule(group, verb)) for group in _GROUPS for verb in ("list", "describe"))
