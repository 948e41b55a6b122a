unspool_layer(gate unspool_report)
