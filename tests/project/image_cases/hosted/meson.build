project('hosted', 'c', 'cpp', default_options: ['optimization=s', 'debug=true'])
parts = static_library('parts', 'first.cpp', 'thrower.cpp', 'plugin.c')
executable('app', 'main.cpp', 'second.c', link_with: parts, export_dynamic: true)
