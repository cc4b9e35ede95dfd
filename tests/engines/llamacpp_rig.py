from engines.ggml_convert import converted
from engines.ggml_environment import environment_of
from harness import SMOL, Rig


def rig(gpu):
    """On a GPU it needs a build for one, such as with CMAKE_ARGS=-DGGML_CUDA=on."""
    exact = {"threads": 1, "gpu_layers": 0, "cache_type": "f32", "flash_attention": "off"}
    return Rig(
        model=str(converted(SMOL, "gguf", "f32")),
        environment=environment_of("llamacpp"),
        options={"context_length": 2048, **({"gpu_layers": 100} if gpu else exact)},
        tolerance=0.15 if gpu else 0,
    )
