from harness import SMOL, Rig


def rig(gpu):
    return Rig(model=SMOL, options={"dtype": "float32", "device": "cuda" if gpu else "cpu"})
