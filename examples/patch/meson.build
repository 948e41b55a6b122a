project('hop', 'c', 'cpp')
unspool = find_program('unspool', native: true)
hop = custom_target(input: static_library('unpatched', 'hop.S'), output: 'libhop.a',
                    command: [unspool, 'patch', '@INPUT@', '-o', '@OUTPUT@'])
executable('main', 'main.cpp', link_with: hop)
