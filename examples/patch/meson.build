project('hop', 'c', 'cpp')
unspool = find_program('unspool', native: true)
custom_target(input: executable('unpatched', 'main.cpp', 'hop.S'), output: 'main',
              command: [unspool, 'patch', '@INPUT@', '-o', '@OUTPUT@'], build_by_default: true)
