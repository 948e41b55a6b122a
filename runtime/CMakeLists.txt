unspool_layer(runtime SOURCES open.c table.c)
