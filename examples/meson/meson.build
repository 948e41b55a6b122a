project('twice', 'c')
twice = shared_library('twice', '../cmake/twice.S')

unspool = find_program('unspool', native: true)
custom_target('sidecar', input: twice, output: 'libtwice.so.uwt', build_by_default: true,
              command: [unspool, 'compile', '--repair', '@INPUT@', '-o', '@OUTPUT@'])
test('unwind', unspool, args: ['check', twice])
