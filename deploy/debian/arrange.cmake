# Turns what `cmake --install` has staged into what Debian's policy asks of a package.
set(root ${CPACK_TEMPORARY_DIRECTORY})
set(share ${root}/usr/share)
if(NOT root OR NOT EXISTS ${share}/sallyport/config.yaml)
  message(FATAL_ERROR "nothing is staged in '${root}'")
endif()

file(MAKE_DIRECTORY ${root}/etc/sallyport/policies ${share}/lintian/overrides)
file(RENAME ${share}/sallyport/config.yaml ${root}/etc/sallyport/config.yaml)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
file(COPY_FILE ${CMAKE_CURRENT_LIST_DIR}/lintian-overrides ${share}/lintian/overrides/sallyport)

string(TIMESTAMP date "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE ${share}/doc/sallyport/changelog "sallyport (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium

  * Built from source. The repository's history lists the changes.

 -- ${CPACK_PACKAGE_CONTACT}  ${date}
")
execute_process(COMMAND gzip -9n ${share}/doc/sallyport/changelog ${share}/man/man1/sallyport.1
                COMMAND_ERROR_IS_FATAL ANY)
# Whatever the umask of the checkout and of this build.
execute_process(COMMAND chmod -R u=rwX,go=rX ${root} COMMAND_ERROR_IS_FATAL ANY)
