/*
 * The program copies a connection's address and port into a key, looks that up in a map of sockets,
 * and assigns the one that it finds. The spawner loads it, so the loop's system-call filter has to
 * allow only the map's commands.
 */
#include "ports/steering.h"

#include <linux/bpf.h>
#include <sys/syscall.h>

#include "base/file.h"
#include "base/limits.h"
#include "spawn/spawner.h"

/* As these lie in struct bpf_sk_lookup, where the other family's address is zero. */
struct key {
	struct in_addr ipv4;
	struct in6_addr ipv6;
	uint32_t port;
};

#define KEY_IN_CONTEXT ((int)offsetof(struct bpf_sk_lookup, local_ip4))
#define KEY_ON_STACK (-(int)sizeof(struct key))

/* An instruction is {code, destination register, source register, offset, constant}. */
/* clang-format off */
#define MOVE(to, from) {BPF_ALU64 | BPF_MOV | BPF_X, to, from, 0, 0}
#define SET(to, value) {BPF_ALU64 | BPF_MOV | BPF_K, to, 0, 0, value}
#define CALL(helper) {BPF_JMP | BPF_CALL, 0, 0, 0, BPF_FUNC_##helper}
#define COPY_WORD(at) \
	{BPF_LDX | BPF_MEM | BPF_W, BPF_REG_2, BPF_REG_6, KEY_IN_CONTEXT + (at), 0}, \
	{BPF_STX | BPF_MEM | BPF_W, BPF_REG_10, BPF_REG_2, KEY_ON_STACK + (at), 0}
/* clang-format on */

static struct spawner_job loading;
static bool is_loading;
static int map = -1, errnum = EADDRNOTAVAIL;

/* The kernel takes all that follows the last field for zero, which a union's rest need not be. */
#define BPF(command, last, ...) \
	(int)syscall(SYS_bpf, command, &(union bpf_attr){__VA_ARGS__}, \
	    offsetof(union bpf_attr, last) + sizeof((union bpf_attr *)0)->last)

/* The link is never closed: it stays in the spawner's table until the daemon exits or executes. */
static void
load(struct spawner_job *job, const int *descriptors)
{
	const struct bpf_insn code[] = {
	    MOVE(BPF_REG_6, BPF_REG_1), /* the context */
	    COPY_WORD(0),
	    COPY_WORD(4),
	    COPY_WORD(8),
	    COPY_WORD(12),
	    COPY_WORD(16),
	    COPY_WORD(20),
	    {BPF_LD | BPF_DW, BPF_REG_1, BPF_PSEUDO_MAP_FD, 0, descriptors[0]},
	    {0},
	    MOVE(BPF_REG_2, BPF_REG_10),
	    {BPF_ALU64 | BPF_ADD, BPF_REG_2, 0, 0, KEY_ON_STACK},
	    CALL(map_lookup_elem),
	    {BPF_JMP | BPF_JEQ, BPF_REG_0, 0, 7, 0}, /* if there is none, on to SK_PASS */
	    MOVE(BPF_REG_7, BPF_REG_0),              /* the socket */
	    MOVE(BPF_REG_1, BPF_REG_6),
	    MOVE(BPF_REG_2, BPF_REG_7),
	    SET(BPF_REG_3, 0),
	    CALL(sk_assign), /* which refuses it to a UDP packet */
	    MOVE(BPF_REG_1, BPF_REG_7),
	    CALL(sk_release),
	    SET(BPF_REG_0, SK_PASS),
	    {BPF_JMP | BPF_EXIT, 0, 0, 0, 0},
	};
	int network = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
	int program = BPF(BPF_PROG_LOAD, expected_attach_type, .prog_type = BPF_PROG_TYPE_SK_LOOKUP,
	    .insns = (uintptr_t)code, .insn_cnt = countof(code), .license = (uintptr_t) "",
	    .expected_attach_type = BPF_SK_LOOKUP);

	if (program < 0 ||
	    BPF(BPF_LINK_CREATE, link_create.attach_type,
		.link_create = {.prog_fd = (uint32_t)program,
		    .target_fd = (uint32_t)network,
		    .attach_type = BPF_SK_LOOKUP}) < 0)
		job->errnum = errno;
	fd_close(&program);
	fd_close(&network);
}

static void
await_loading(struct spawner_job *job)
{
	is_loading = false;
	if ((errnum = spawner_wait(job)) != 0)
		fd_close(&map);
}

bool
steering_prepare(const struct listener *outside)
{
	if (is_loading || (errnum != EADDRNOTAVAIL && errnum != EMFILE))
		return !is_loading;
	if ((errnum = listener_try_bind(outside)) != 0)
		return true;
	map = BPF(BPF_MAP_CREATE, max_entries, .map_type = BPF_MAP_TYPE_SOCKHASH,
	    .key_size = sizeof(struct key), .value_size = sizeof(int),
	    .max_entries = PORTS_STEERED);
	if (map < 0) {
		errnum = errno;
		return true;
	}
	loading = (struct spawner_job){.run = load, .sent = await_loading};
	memset(loading.descriptors, -1, sizeof loading.descriptors);
	loading.descriptors[0] = map;
	is_loading = true;
	spawner_submit(&loading);
	return false;
}

int
steering_errnum(void)
{
	return errnum;
}

static int
change_map(enum bpf_cmd command, const struct listener *entrance, const int *fd)
{
	struct key key = {.port = entrance->port};

	if (listener_is_ipv4(entrance))
		key.ipv4 = listener_ipv4(entrance);
	else
		key.ipv6 = entrance->address;
	return BPF(command, value, .map_fd = (uint32_t)map, .key = (uintptr_t)&key,
	    .value = (uintptr_t)fd);
}

int
steering_add(const struct listener *entrance, int fd)
{
	return change_map(BPF_MAP_UPDATE_ELEM, entrance, &fd);
}

void
steering_remove(const struct listener *entrance)
{
	change_map(BPF_MAP_DELETE_ELEM, entrance, NULL);
}
