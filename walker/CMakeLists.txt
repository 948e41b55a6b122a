unspool_layer(walker SOURCES kernel_object.cpp kernel_unwinder.cpp own_stack.cpp USES unspool_verifier)
