from engines.ggml_convert import converted
from engines.ggml_environment import environment_of
from harness import SMOL, Rig


def rig(gpu):
    return Rig(
        model=str(converted(SMOL, "gguf-2023", "f16")),
        environment=environment_of("ctrans"),
        # One thread, since ggml's spin while they wait, and other tests run beside these.
        options={"gpu_layers": 100, "slots": 4} if gpu else {"threads": 1},
        # Its cache, and its tables for exp and SiLU, are float16 whatever the weights are.
        tolerance=0.08,
    )
