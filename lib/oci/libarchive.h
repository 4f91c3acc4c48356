/* libarchive's functions, for use once sbx_lazy_load(&sbx_libarchive) has succeeded. */
#pragma once

#include <archive.h>
#include <archive_entry.h>

#include "base/lazy.h"

#define archive_entry_filetype SBX_LAZY(sbx_libarchive, archive_entry_filetype)
#define archive_entry_free SBX_LAZY(sbx_libarchive, archive_entry_free)
#define archive_entry_gid SBX_LAZY(sbx_libarchive, archive_entry_gid)
#define archive_entry_hardlink SBX_LAZY(sbx_libarchive, archive_entry_hardlink)
#define archive_entry_mode SBX_LAZY(sbx_libarchive, archive_entry_mode)
#define archive_entry_mtime SBX_LAZY(sbx_libarchive, archive_entry_mtime)
#define archive_entry_new SBX_LAZY(sbx_libarchive, archive_entry_new)
#define archive_entry_pathname SBX_LAZY(sbx_libarchive, archive_entry_pathname)
#define archive_entry_rdev SBX_LAZY(sbx_libarchive, archive_entry_rdev)
#define archive_entry_set_filetype SBX_LAZY(sbx_libarchive, archive_entry_set_filetype)
#define archive_entry_set_gid SBX_LAZY(sbx_libarchive, archive_entry_set_gid)
#define archive_entry_set_hardlink SBX_LAZY(sbx_libarchive, archive_entry_set_hardlink)
#define archive_entry_set_mode SBX_LAZY(sbx_libarchive, archive_entry_set_mode)
#define archive_entry_set_mtime SBX_LAZY(sbx_libarchive, archive_entry_set_mtime)
#define archive_entry_set_nlink SBX_LAZY(sbx_libarchive, archive_entry_set_nlink)
#define archive_entry_set_pathname SBX_LAZY(sbx_libarchive, archive_entry_set_pathname)
#define archive_entry_set_rdev SBX_LAZY(sbx_libarchive, archive_entry_set_rdev)
#define archive_entry_set_size SBX_LAZY(sbx_libarchive, archive_entry_set_size)
#define archive_entry_set_symlink SBX_LAZY(sbx_libarchive, archive_entry_set_symlink)
#define archive_entry_set_uid SBX_LAZY(sbx_libarchive, archive_entry_set_uid)
#define archive_entry_size SBX_LAZY(sbx_libarchive, archive_entry_size)
#define archive_entry_symlink SBX_LAZY(sbx_libarchive, archive_entry_symlink)
#define archive_entry_uid SBX_LAZY(sbx_libarchive, archive_entry_uid)
#define archive_entry_xattr_add_entry SBX_LAZY(sbx_libarchive, archive_entry_xattr_add_entry)
#define archive_entry_xattr_next SBX_LAZY(sbx_libarchive, archive_entry_xattr_next)
#define archive_entry_xattr_reset SBX_LAZY(sbx_libarchive, archive_entry_xattr_reset)
#define archive_errno SBX_LAZY(sbx_libarchive, archive_errno)
#define archive_error_string SBX_LAZY(sbx_libarchive, archive_error_string)
#define archive_filter_bytes SBX_LAZY(sbx_libarchive, archive_filter_bytes)
#define archive_free SBX_LAZY(sbx_libarchive, archive_free)
#define archive_read_data SBX_LAZY(sbx_libarchive, archive_read_data)
#define archive_read_new SBX_LAZY(sbx_libarchive, archive_read_new)
#define archive_read_next_header SBX_LAZY(sbx_libarchive, archive_read_next_header)
#define archive_read_open SBX_LAZY(sbx_libarchive, archive_read_open)
#define archive_read_open_filename SBX_LAZY(sbx_libarchive, archive_read_open_filename)
#define archive_read_open_memory SBX_LAZY(sbx_libarchive, archive_read_open_memory)
#define archive_read_support_filter_gzip SBX_LAZY(sbx_libarchive, archive_read_support_filter_gzip)
#define archive_read_support_filter_lz4 SBX_LAZY(sbx_libarchive, archive_read_support_filter_lz4)
#define archive_read_support_filter_xz SBX_LAZY(sbx_libarchive, archive_read_support_filter_xz)
#define archive_read_support_filter_zstd SBX_LAZY(sbx_libarchive, archive_read_support_filter_zstd)
#define archive_read_support_format_empty                                                          \
    SBX_LAZY(sbx_libarchive, archive_read_support_format_empty)
#define archive_read_support_format_raw SBX_LAZY(sbx_libarchive, archive_read_support_format_raw)
#define archive_read_support_format_tar SBX_LAZY(sbx_libarchive, archive_read_support_format_tar)
#define archive_write_add_filter_gzip SBX_LAZY(sbx_libarchive, archive_write_add_filter_gzip)
#define archive_write_add_filter_zstd SBX_LAZY(sbx_libarchive, archive_write_add_filter_zstd)
#define archive_write_close SBX_LAZY(sbx_libarchive, archive_write_close)
#define archive_write_data SBX_LAZY(sbx_libarchive, archive_write_data)
#define archive_write_free SBX_LAZY(sbx_libarchive, archive_write_free)
#define archive_write_header SBX_LAZY(sbx_libarchive, archive_write_header)
#define archive_write_new SBX_LAZY(sbx_libarchive, archive_write_new)
#define archive_write_open SBX_LAZY(sbx_libarchive, archive_write_open)
#define archive_write_open_filename SBX_LAZY(sbx_libarchive, archive_write_open_filename)
#define archive_write_set_bytes_in_last_block                                                      \
    SBX_LAZY(sbx_libarchive, archive_write_set_bytes_in_last_block)
#define archive_write_set_format_cpio_newc                                                         \
    SBX_LAZY(sbx_libarchive, archive_write_set_format_cpio_newc)
#define archive_write_set_format_pax_restricted                                                    \
    SBX_LAZY(sbx_libarchive, archive_write_set_format_pax_restricted)
#define archive_write_set_format_raw SBX_LAZY(sbx_libarchive, archive_write_set_format_raw)
#define archive_write_set_options SBX_LAZY(sbx_libarchive, archive_write_set_options)

typedef struct archive Archive;
typedef struct archive_entry ArchiveEntry;
G_DEFINE_AUTOPTR_CLEANUP_FUNC(Archive, archive_free)
G_DEFINE_AUTOPTR_CLEANUP_FUNC(ArchiveEntry, archive_entry_free)

/* This is in compress.c. It returns FALSE. */
gboolean sbx_archive_fail(Archive *archive, const char *doing, GError **error);
