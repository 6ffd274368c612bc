# Finds oneDNN 2.6 or later, built on OpenMP, and defines OneDNN::OneDNN and OneDNN_VERSION. Set
# OneDNN_ROOT to choose an installation. oneDNN's own package file is not used, because Debian's
# stops the configuration unless OpenCL's headers are installed too.

find_path(OneDNN_INCLUDE_DIR oneapi/dnnl/dnnl.h)
find_library(OneDNN_LIBRARY dnnl)
mark_as_advanced(OneDNN_INCLUDE_DIR OneDNN_LIBRARY)

if(OneDNN_INCLUDE_DIR)
    file(STRINGS ${OneDNN_INCLUDE_DIR}/oneapi/dnnl/dnnl_version.h OneDNN_VERSION
         REGEX "^#define DNNL_VERSION_(MAJOR|MINOR|PATCH) ")
    list(TRANSFORM OneDNN_VERSION REPLACE "[^0-9]" "")
    list(JOIN OneDNN_VERSION . OneDNN_VERSION)
    file(STRINGS ${OneDNN_INCLUDE_DIR}/oneapi/dnnl/dnnl_config.h OneDNN_OPENMP_RUNTIME
         REGEX "^#define DNNL_CPU_THREADING_RUNTIME +DNNL_RUNTIME_OMP")
endif()

include(FindPackageHandleStandardArgs)
find_package_handle_standard_args(OneDNN
    REQUIRED_VARS OneDNN_LIBRARY OneDNN_INCLUDE_DIR OneDNN_OPENMP_RUNTIME
    VERSION_VAR OneDNN_VERSION)

if(OneDNN_FOUND AND NOT TARGET OneDNN::OneDNN)
    add_library(OneDNN::OneDNN UNKNOWN IMPORTED GLOBAL)
    set_target_properties(OneDNN::OneDNN PROPERTIES
        IMPORTED_LOCATION ${OneDNN_LIBRARY}
        INTERFACE_INCLUDE_DIRECTORIES ${OneDNN_INCLUDE_DIR})
endif()
