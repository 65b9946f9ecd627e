cmake_minimum_required(VERSION 3.20.6)

project(MSUMLPSegment)

# Where the extension is published. Resources/MSUMLPSegment.json names the same repository.
set(EXTENSION_HOMEPAGE "https://example.org/SlicerMSUMLPSegment")
set(EXTENSION_CATEGORY "Segmentation")
set(EXTENSION_CONTRIBUTORS "The MSUMLPSegment developers")
set(EXTENSION_DESCRIPTION "Segment a scan in a click on a plain laptop, correct it in a few more, and fine-tune on the corrections.")
set(EXTENSION_ICONURL "${EXTENSION_HOMEPAGE}/raw/main/Resources/MSUMLPSegment.png")
set(EXTENSION_SCREENSHOTURLS "${EXTENSION_HOMEPAGE}/raw/main/Resources/Screenshots/heart.png")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

add_subdirectory(MSUMLPSegment)

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
