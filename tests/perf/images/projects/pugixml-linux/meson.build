project('catalogue', 'c', 'cpp', default_options: ['buildtype=minsize', 'b_ndebug=true',
  'cpp_std=c++17', 'b_pie=true', 'b_staticpic=false'])

add_project_arguments('-ffunction-sections', '-fdata-sections', language: ['c', 'cpp'])
includes = include_directories('board', 'vendor')

pugixml = static_library('pugixml', 'vendor/pugixml.cpp')

executable('app.elf', 'main.cpp', 'board/host.c', 'board/report.c',
  include_directories: includes, link_with: pugixml, link_args: ['-Os', '-Wl,--gc-sections'])
