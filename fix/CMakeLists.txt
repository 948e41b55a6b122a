unspool_layer(fix unspool_emulator)
