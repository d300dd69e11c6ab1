#include "fsutil/write/file_table.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/table.h"

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static struct table records;

void
file_use_name(struct file_use *use, struct span name, bool is_exclusive)
{
	file_use_end(use);
	pthread_mutex_lock(&mutex);
	struct file_record *record = table_get(&records, name.data, name.len);
	if (record == NULL) {
		record = xmalloc(sizeof *record + name.len);
		*record = (struct file_record){
		    PTHREAD_MUTEX_INITIALIZER, PTHREAD_RWLOCK_INITIALIZER, .key_len = name.len};
		table_put(&records, memcpy(record->key, name.data, name.len), name.len, record);
	}
	record->uses++;
	pthread_mutex_unlock(&mutex);
	use->record = record;
	file_use_lock(use, is_exclusive);
	use->version = record->version;
}

void
file_use_inode(struct file_use *use, dev_t device, ino_t inode, bool is_exclusive)
{
	const uint64_t key[] = {device, inode};

	file_use_name(use, (struct span){(const char *)key, sizeof key}, is_exclusive);
}

void
file_use_lock(struct file_use *use, bool is_exclusive)
{
	if (use->record == NULL || use->is_locked)
		return;
	/* Without the queue, readers that overlap could keep a writer out for ever. */
	pthread_mutex_lock(&use->record->queue);
	(is_exclusive ? pthread_rwlock_wrlock : pthread_rwlock_rdlock)(&use->record->lock);
	pthread_mutex_unlock(&use->record->queue);
	use->is_locked = true;
}

void
file_use_unlock(struct file_use *use)
{
	if (use->is_locked)
		pthread_rwlock_unlock(&use->record->lock);
	use->is_locked = false;
}

void
file_use_end(struct file_use *use)
{
	if (use->record == NULL)
		return;
	file_use_unlock(use);
	pthread_mutex_lock(&mutex);
	if (--use->record->uses == 0)
		free(table_remove(&records, use->record->key, use->record->key_len));
	pthread_mutex_unlock(&mutex);
	use->record = NULL;
}

int
file_use_open(struct file_use *use, int directory, const char *name, const char *path, int flags,
    struct stat *status)
{
	struct file_use name_use = {0};
	struct stat locked;
	int fd = -1, errnum = 0;

	file_use_name(&name_use, span_of(path), false);
	/* The lock comes first, since a bucket ties a descriptor to the version that it opened. */
	do {
		locked = *status;
		file_use_inode(use, locked.st_dev, locked.st_ino, false);
		if (use->record->arriving != NULL)
			errnum = EINPROGRESS;
		else if ((fd < 0 && (fd = openat(directory, name, flags | FILE_READ_FLAGS)) < 0) ||
		    fd_stat_afresh(fd, status) != 0)
			errnum = errno;
	} while (errnum == 0 && !file_is_same(status, &locked));
	file_use_end(&name_use);
	if (errnum == 0)
		return fd;
	fd_close(&fd);
	file_use_end(use);
	errno = errnum;
	return -1;
}

int
file_use_resume(struct file_use *use, const char *path, struct error *error)
{
	file_use_lock(use, false);
	if (use->record == NULL || use->version == use->record->version)
		return 0;
	file_use_unlock(use);
	return error_set(error, ERROR_ABORTED, "cannot read '%s': an upload has replaced it", path);
}
