# Installation and packages. The parts find each other from their own places, so the tree can be moved as a whole, and
# its folders are not a choice: bin, lib and libexec lie side by side.

include(CMakePackageConfigHelpers)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME product)
set(packaging ${PROJECT_SOURCE_DIR}/packaging)
set(generated ${PROJECT_BINARY_DIR}/packaging)

add_custom_command(OUTPUT ${generated}/warpstop.1 DEPENDS warpstop ${packaging}/warpstop.1.in ${packaging}/man_page.cmake
                   COMMAND ${CMAKE_COMMAND} -DWARPSTOP=$<TARGET_FILE:warpstop> -DVERSION=${PROJECT_VERSION}
                           -DOUTPUT=${generated}/warpstop.1 -P ${packaging}/man_page.cmake VERBATIM)
add_custom_target(product ALL DEPENDS layers warpstop libwarpstop warpstop-self-test simulated_cuda ${generated}/warpstop.1)
add_library(warpstop::warpstop ALIAS libwarpstop)
set_target_properties(libwarpstop PROPERTIES EXPORT_NAME warpstop)

install(TARGETS warpstop DESTINATION bin)
install(TARGETS warpstop-self-test DESTINATION libexec/warpstop)
install(TARGETS libwarpstop EXPORT warpstop LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(DIRECTORY ${SIMULATED_CUDA} DESTINATION lib/warpstop)
install(DIRECTORY include/ DESTINATION include)

write_basic_package_version_file(${generated}/warpstop-config-version.cmake COMPATIBILITY SameMajorVersion)
configure_file(${packaging}/warpstop.pc.in ${generated}/warpstop.pc @ONLY)
install(EXPORT warpstop NAMESPACE warpstop:: FILE warpstop-config.cmake DESTINATION lib/cmake/warpstop)
install(FILES ${generated}/warpstop-config-version.cmake DESTINATION lib/cmake/warpstop)
install(FILES ${generated}/warpstop.pc DESTINATION lib/pkgconfig)

install(FILES ${generated}/warpstop.1 DESTINATION share/man/man1)
install(FILES ${packaging}/completion.bash DESTINATION share/bash-completion/completions RENAME warpstop)
install(FILES README.md LICENSE DESTINATION share/doc/warpstop)
install(DIRECTORY docs DESTINATION share/doc/warpstop)
install(DIRECTORY editors DESTINATION share/warpstop)

# What set-up had to fetch, this machine has nowhere else. It is NVIDIA's, so it goes into no package.
foreach(tool IN LISTS FETCHED_TOOLS)
  cmake_path(GET tool FILENAME name)
  file(REAL_PATH ${tool} file)
  install(PROGRAMS ${file} DESTINATION libexec/warpstop RENAME ${name} COMPONENT fetched)
endforeach()

set(CPACK_INSTALL_CMAKE_PROJECTS "${PROJECT_BINARY_DIR};warpstop;product;/")
set(CPACK_GENERATOR TGZ)
find_program(DPKG_SHLIBDEPS dpkg-shlibdeps)
if(DPKG_SHLIBDEPS)
  list(APPEND CPACK_GENERATOR DEB)
endif()
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_FILE_NAME warpstop-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR})
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Debugger for CUDA kernels that needs only one GPU")
set(CPACK_PACKAGE_DESCRIPTION "At a breakpoint a kernel saves every warp and leaves the GPU.\nIt is later resumed exactly.")
set(CPACK_PACKAGE_CONTACT "The warpstop project")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_DEPENDS libdw1) # opened at run time
include(CPack)
