"""Short ways to write architectures, and to move flat weights in and out of Keras models."""

import inspect

import numpy as np

# A value for each argument that some layer requires.
REQUIRED = {
    **dict.fromkeys(["units", "filters", "kernel_size", "pool_size", "output_size", "height", "width", "n"], 2),
    **dict.fromkeys(["input_dim", "output_dim", "num_heads", "key_dim", "head_dim", "num_query_heads"], 2),
    **dict.fromkeys(["rate", "stddev", "factor", "height_factor", "width_factor", "scale"], 0.5),
    "num_key_value_heads": 1,
    "activation": "relu",
    "axes": 1,
    "dims": (2, 1),
    "target_shape": (-1,),
    "equation": "ab,bc->ac",
    "output_shape": 2,
}


def with_defaults(layer_class):
    parameters = inspect.signature(layer_class.__init__).parameters.values()
    return layer_class(**{p.name: REQUIRED[p.name] for p in parameters if p.default is p.empty and p.name in REQUIRED})


def layer(class_name, **config):
    return {"class_name": class_name, "config": config}


def sequential(shape, *layers):
    return layer("Sequential", layers=[layer("InputLayer", shape=list(shape)), *layers])


def random_rows(*shape):
    return np.random.default_rng(1).normal(size=shape).astype(np.float32)


def randomise(variables):
    """Gives every variable its own values, so that a swap of two shows, and returns them flat."""
    generator = np.random.default_rng(0)
    for variable in variables:
        low = 0.1 if "variance" in variable.name else -0.8
        variable.assign(generator.uniform(low, 0.8, variable.shape).astype(np.float32))
    return flatten(variables)


def flatten(arrays):
    return np.concatenate([np.zeros(0, np.float32), *(np.ravel(array) for array in arrays)])


def assign_flat(variables, flat):
    sizes = [int(np.prod(variable.shape)) for variable in variables]
    assert sum(sizes) == flat.size
    for variable, part in zip(variables, np.split(flat, np.cumsum(sizes))[:-1], strict=True):
        variable.assign(part.reshape(variable.shape))
