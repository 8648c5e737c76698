"""Telling Gymnasium about the environments, without making `import cgray` import it."""

import sys
from typing import Any

_OBSERVATIONS = {"": None, "-autophase": "Autophase", "-ir": "Ir"}
_REWARDS = {"-ic": "IrInstructionCountOz", "-codesize": "ObjectTextSizeOz"}
# CompilerGym's names, and the spaces that each one chooses.
IDS: dict[str, dict[str, Any]] = {"llvm-v0": {}, "gcc-v0": {}} | {
    f"llvm{first}{second}-v0": {"observation_space": observation, "reward_space": reward}
    for first, observation in _OBSERVATIONS.items()
    for second, reward in _REWARDS.items()
}
_LLVM = "cgray.env.environment:LlvmEnv", "cgray.env.vector:LlvmVectorEnv"
_GCC = "cgray.env.gcc.environment:GccEnv", "cgray.env.vector:GccVectorEnv"


def register_when_imported() -> None:
    if "gymnasium" in sys.modules:
        _register()
    else:
        sys.meta_path.insert(0, _AfterImport())


def _register() -> None:
    from gymnasium.envs.registration import register

    for id, spaces in IDS.items():
        single, vector = _GCC if id == "gcc-v0" else _LLVM
        register(
            f"cgray/{id}",
            entry_point=single,
            vector_entry_point=vector,
            kwargs=spaces,
            # Gymnasium's wrappers would hide `fork`, `observation` and the rest.
            order_enforce=False,
            disable_env_checker=True,
        )


class _AfterImport:
    """An import hook, as Gymnasium 1.0 dropped its plug-in entry points."""

    def find_spec(self, name: str, path: Any, target: Any = None) -> Any:
        if name != "gymnasium":
            return None
        others = (finder for finder in sys.meta_path if not isinstance(finder, _AfterImport))
        spec: Any = next(filter(None, (x.find_spec(name, path, target) for x in others)), None)
        if spec and spec.loader:
            execute = spec.loader.exec_module

            def execute_and_register(module: Any) -> None:
                execute(module)
                _register()

            spec.loader.exec_module = execute_and_register
        return spec
