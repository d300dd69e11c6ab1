#include "filesystem/entry_info.h"

#include "base/path.h"
#include "base/utf8.h"

char *
entry_info_text(const char *text, struct arena *arena)
{
	struct buf repaired = {0};

	if (utf8_is_valid(span_of(text)))
		return (char *)text;
	utf8_add_repaired(&repaired, span_of(text));
	char *copy = arena_copy(arena, repaired.data, repaired.len);
	buf_free(&repaired);
	return copy;
}

static Filesystem__FileType
type_of(mode_t mode, bool is_legacy)
{
	if (S_ISREG(mode))
		return FILESYSTEM__FILE_TYPE__FILE_TYPE_FILE;
	if (S_ISDIR(mode))
		return FILESYSTEM__FILE_TYPE__FILE_TYPE_DIRECTORY;
	if (S_ISLNK(mode) && !is_legacy)
		return FILESYSTEM__FILE_TYPE__FILE_TYPE_SYMLINK;
	return FILESYSTEM__FILE_TYPE__FILE_TYPE_UNSPECIFIED;
}

static void
add_metadata(struct entry_info *info)
{
	const struct metadata *set = &info->entry.metadata;
	Filesystem__EntryInfo *message = &info->message;

	if (set->count == 0)
		return;
	message->metadata = arena_alloc(&info->arena, set->count * sizeof *message->metadata);
	for (struct metadata_item item = {0}; metadata_next(set, &item);) {
		Filesystem__EntryInfo__MetadataEntry *pair =
		    arena_alloc(&info->arena, sizeof *pair);

		filesystem__entry_info__metadata_entry__init(pair);
		pair->key = (char *)item.key;
		pair->value = (char *)item.value;
		message->metadata[message->n_metadata++] = pair;
	}
}

static void
add_details(struct entry_info *info, const struct accounts *accounts)
{
	const struct stat *status = &info->entry.status;
	Filesystem__EntryInfo *message = &info->message;

	message->size = status->st_size;
	message->mode = info->entry.mode & 0777;
	entry_permissions(status->st_mode, info->permissions);
	message->permissions = info->permissions;
	message->owner = entry_info_text(
	    accounts_owner_name(accounts, status->st_uid, &info->owner), &info->arena);
	message->group = entry_info_text(
	    accounts_group_name(accounts, status->st_gid, &info->group), &info->arena);

	google__protobuf__timestamp__init(&info->modified_time);
	info->modified_time.seconds = status->st_mtim.tv_sec;
	info->modified_time.nanos = (int32_t)status->st_mtim.tv_nsec;
	message->modified_time = &info->modified_time;

	if (info->entry.link_target != NULL) {
		message->is_symlink = true;
		message->has_symlink_target_case =
		    FILESYSTEM__ENTRY_INFO__HAS_SYMLINK_TARGET_SYMLINK_TARGET;
		message->symlink_target = entry_info_text(info->entry.link_target, &info->arena);
	}
	add_metadata(info);
}

int
entry_info_read(struct entry_info *info, int directory, const char *name, const char *path,
    struct entry_style style)
{
	Filesystem__EntryInfo *message = &info->message;

	arena_free(&info->arena);
	if (entry_read(&info->entry, directory, name, path) != 0)
		return -1;

	filesystem__entry_info__init(message);
	message->path = entry_info_text(path, &info->arena);
	struct span base = path_base(message->path);
	message->name = base.data[base.len] == '\0' ? (char *)base.data
						    : arena_copy(&info->arena, base.data, base.len);
	message->type = type_of(info->entry.mode, style.is_legacy);
	if (!style.is_legacy)
		add_details(info, style.accounts);
	return 0;
}

void
entry_info_free(struct entry_info *info)
{
	entry_free(&info->entry);
	arena_free(&info->arena);
}
