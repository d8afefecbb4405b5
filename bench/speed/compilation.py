"""What a process compiles as the input's dtype and layout vary: python -m bench.speed.compilation"""

import json

import numpy as np
from numba.core import event
from scipy import ndimage

import fastsr

DTYPES = ("int8", "uint16", ">u2", "int32", "int64", "float16", "float32", ">f4", "float64")


def variants(frames):
    """The same values, held in other ways."""
    read_only = frames.astype(np.float32)
    read_only.flags.writeable = False
    unaligned = np.frombuffer(bytearray(1) + read_only.tobytes(), np.float32, offset=1).reshape(frames.shape)
    return {dtype: frames.astype(dtype) for dtype in DTYPES} | {
        "Fortran order": np.asfortranarray(read_only),
        "strided": read_only.repeat(2, 2)[:, :, ::2],
        "reversed": read_only[:, ::-1].copy()[:, ::-1],
        "read-only": read_only,
        "unaligned": unaligned,
        "masked array": np.ma.masked_array(frames, False),
        "list": [*frames],
    }


def needs_new_code(work):
    """Whether it compiles, or loads a signature from the disk cache, which an earlier process had to compile."""
    with event.install_recorder("numba:compiler_lock") as recorder:
        work()
    return bool(recorder.buffer)


def diagnostics():
    """Solves 8-bit bursts, then their variants. Only a new process can tell what each needs."""
    texture = ndimage.gaussian_filter(np.random.default_rng(0).normal(60, 60, (96, 96, 3)), (1.5, 1.5, 0))
    colour = fastsr.simulate(texture.clip(20, 100).astype(np.uint8), 2, 6, noise=1).frames
    needy = []
    with event.install_recorder("numba:compile") as compiles:
        for kind, frames in {"grey": colour[..., 1].copy(), "colour": colour}.items():
            for name, held in ({"uint8": frames} | variants(frames)).items():
                if needs_new_code(lambda held=held: fastsr.super_resolve(held)):
                    needy.append(f"{kind} {name}")
    compiled = {each.data["dispatcher"].__name__ for _, each in compiles.buffer}
    return {"compiled": sorted(compiled), "needed new code": needy}


if __name__ == "__main__":
    print(json.dumps(diagnostics()))
