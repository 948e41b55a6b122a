unspool_layer(arch unspool_base)
