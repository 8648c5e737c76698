"""What can be checked of the Dockerfile, the RayJob and the Slurm script without running them."""

import re
import shlex
import shutil
import subprocess
import sysconfig
import tomllib
from pathlib import Path

import jsonschema
import kubernetes_validate
import pytest
import yaml

from cgray.base.errors import UsageError
from search.cli import arguments, config

ROOT = Path(__file__).parents[2]
RAYJOB = (ROOT / "examples/rayjob.yaml").read_text()
DOCKERFILE = (ROOT / "Dockerfile").read_text()
SLURM = ROOT / "examples/sweep.slurm"
KUBERNETES = "1.33"


def fields(**properties):
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


TEXT, WHOLE, FLAG = ({"type": name} for name in ("string", "integer", "boolean"))
GROUP = {"rayStartParams": {"type": "object", "additionalProperties": TEXT}, "template": {}}
# Not KubeRay's CRD, only the fields that the example uses. Before you add one, look it up in
# rayjob_types.go or raycluster_types.go, from which the CRD is generated.
KUBERAY_FIELDS = fields(
    apiVersion={"const": "ray.io/v1"},
    kind={"const": "RayJob"},
    metadata=fields(name=TEXT),
    spec=fields(
        entrypoint=TEXT,
        backoffLimit=WHOLE,
        shutdownAfterJobFinishes=FLAG,
        ttlSecondsAfterFinished=WHOLE,
        rayClusterSpec=fields(
            rayVersion=TEXT,
            authOptions=fields(mode={"enum": ["disabled", "token"]}),
            enableInTreeAutoscaling=FLAG,
            autoscalerOptions=fields(version={"enum": ["v1", "v2"]}, idleTimeoutSeconds=WHOLE),
            headGroupSpec=fields(**GROUP),
            workerGroupSpecs={
                "type": "array",
                "items": fields(
                    groupName=TEXT, replicas=WHOLE, minReplicas=WHOLE, maxReplicas=WHOLE, **GROUP
                ),
            },
        ),
    ),
)


def pod_templates(job):
    cluster = job["spec"]["rayClusterSpec"]
    return [group["template"] for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"])]


def validate(job):
    jsonschema.validate(job, KUBERAY_FIELDS)
    for template in pod_templates(job):
        resource = {"apiVersion": "v1", "kind": "PodTemplate", "template": template}
        kubernetes_validate.validate(resource, KUBERNETES, strict=True)


def resolved_keys(job):
    program, command, *words = shlex.split(job["spec"]["entrypoint"])
    assert (program, command) == ("cgray", "sweep")
    (keys,) = config.expand(arguments.parse(words).keys, multirun=False)
    return config.resolve({"algorithms": "random", **keys})


def hadolint(text):
    line = [Path(sysconfig.get_path("scripts")) / "hadolint", "--no-color", "-"]
    return subprocess.run(line, input=text, capture_output=True, text=True)


@pytest.fixture
def job():
    return yaml.safe_load(RAYJOB)


def test_the_rayjob_fits_its_schemas(job):
    validate(job)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("backoffLimit:", "backofLimit:"),
        ("mode: token", "mode: tokens"),
        ('num-cpus: "0"', "num-cpus: 0"),
        ("secretRef:", "secretref:"),
        ("terminationGracePeriodSeconds: 45", "terminationGracePeriodSeconds: 45s"),
    ],
)
def test_a_mistake_in_the_rayjob_is_caught(right, wrong):
    with pytest.raises(jsonschema.ValidationError):
        validate(yaml.safe_load(RAYJOB.replace(right, wrong)))


def test_a_misspelt_key_in_the_entrypoint_is_caught():
    with pytest.raises(UsageError, match="seedz"):
        resolved_keys(yaml.safe_load(RAYJOB.replace("seeds=", "seedz=")))


def test_a_retry_resumes_from_a_bucket(job):
    keys = resolved_keys(job)
    assert job["spec"]["backoffLimit"] > 0
    assert keys["resume"] is True
    assert keys["out"].startswith("s3://")


def test_rays_autoscaler_can_grow_from_nothing_to_what_the_sweep_asks_for(job):
    from ray.autoscaler._private.kuberay import autoscaling_config

    cluster = {
        "metadata": {"name": "cgray", "namespace": "default"},
        "spec": job["spec"]["rayClusterSpec"],
    }
    read = autoscaling_config._derive_autoscaling_config_from_ray_cr(cluster)
    kinds = read["available_node_types"]
    assert kinds.pop(read["head_node_type"])["resources"]["CPU"] == 0
    (workers,) = kinds.values()
    cpus, memory = (workers["resources"][name] for name in ("CPU", "memory"))
    keys = resolved_keys(job)
    assert workers["min_workers"] == 0
    assert workers["max_workers"] * cpus == keys["cluster"]["max_workers"]
    assert memory > cpus * keys["limits"]["memory_mb"] * 2**20


def test_every_pod_has_one_image_with_the_locked_ray(job):
    version = job["spec"]["rayClusterSpec"]["rayVersion"]
    assert f"ray=={version}" in (ROOT / "requirements.lock").read_text().split()
    assert len({x["image"] for pod in pod_templates(job) for x in pod["spec"]["containers"]}) == 1


def test_the_dockerfile_passes_hadolint():
    done = hadolint(DOCKERFILE)
    assert (done.returncode, done.stdout) == (0, "")
    assert hadolint(DOCKERFILE.replace("\nWORKDIR", "\nWORKDRI")).returncode


def test_docker_is_sent_all_that_the_wheel_is_built_from():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    wheel = project["tool"]["hatch"]["build"]["targets"]["wheel"]
    needed = {"pyproject.toml", "requirements.lock", project["project"]["readme"]}
    needed.update(wheel["packages"], wheel["force-include"], wheel["shared-scripts"])
    assert set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE)) == needed


def test_the_slurm_script_takes_whole_nodes_with_all_their_memory():
    header = SLURM.read_text().partition("\nset ")[0]  # sbatch reads up to the first command.
    assert {"--exclusive", "--mem=0"} <= set(re.findall(r"^#SBATCH (\S+)", header, re.MULTILINE))


@pytest.mark.skipif(not shutil.which("shellcheck"), reason="needs shellcheck")
def test_the_slurm_script_passes_shellcheck():
    subprocess.run(["shellcheck", SLURM], check=True)
