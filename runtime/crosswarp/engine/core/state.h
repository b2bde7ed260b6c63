// The state of a launch, its memory and its faults.

void *calloc(__SIZE_TYPE__, __SIZE_TYPE__);
void *malloc(__SIZE_TYPE__);
void free(void *);
#define fill __builtin_memset
#define copy __builtin_memcpy
#define likely(condition) __builtin_expect(!!(condition), 1)
#define COLD __attribute__((noinline, cold))
#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

// Threads are named by a group of 64 and a mask, whatever the width of a subgroup.
enum { GROUP = 64, WIDEST = 128, LARGEST_ACCESS = 256, BUCKETS = 1024, JOINS = 64 };
// In a group, it names the agents that copy for those threads in the background. Their stamps start from it.
#define AGENT (1u << 31)

// What a release fence fixed, for an atomic or a barrier to pass on later. It becomes an event only then.
typedef struct {
    u32 known, stamp, floor, subgroup_floor, event, told;
} Snapshot;

typedef struct {
    Snapshot released[CLASSES][SCOPES];
    u32 pending[CLASSES][SCOPES];  // Seen, but not yet acquired.
} Fences;

enum State { READY, SPINNING, AT_SUBGROUP, AT_MASK, AT_BLOCK, ARRIVED, ENDED };

typedef struct {
    u32 number, state, point, stamp;
    u32 known[CLASSES], subgroup_floor[CLASSES];
    u8 fenced[CLASSES];  // The scope of a release fence that no access has followed.
    u8 spins;            // It came back to an address, and has had to wait for others before it could pause.
    u32 party;           // Its point while it waits for others, or CHOSEN while it meets them.
    u64 active[2];
    u64 polled, polls;
} Thread;

enum { CHOSEN = 0x7fffffff, ALONE = 1 };

// What a thread needs only in a kernel with masks, strong accesses or copies in the background. A site is one too high.
typedef struct {
    struct Copy *copies;
    u32 commits, batch;
    u32 follows_fence;  // No volatile read has come since its last fence.
    u32 flag;           // The site of its latest read that decides a branch.
    u32 missed_at, missed_lane;
    u64 missed_mask;
} Extras;

// The fences of some threads, and the flags that they have read, as a barrier passes them on.
typedef struct {
    u32 released, pending, last_released, last_pending, follows_fence;
} Relay;

enum { NAMES = 16 };

typedef struct {
    u32 arrived, expected, known[CLASSES];
    u64 votes;
    Relay relays[CLASSES];
} NamedBarrier;

typedef struct Block {
    struct Block *next;
    u64 number, serial, steps, stuck_at;
    u32 shuffle, preemptions, floor[CLASSES];
    u32 copied;  // The floor for the accesses of asynchronous copies.
    u32 flag, is_resting;
    u64 copies, rested_at;
    Thread *threads;
    Extras *extras;
    NamedBarrier *barriers;
    Fences *fences;
    Memory *memories;
    u8 *frames, *offers;
} Block;

// Some accesses that happen before whoever knows the event, as do all that its parents stand for.
typedef struct {
    u64 block, mask;
    u32 group, stamp, floor, subgroup_floor;
    u32 parents[2];
    u32 mark, next_queued, next_in_bucket;
} Event;

typedef struct {
    u64 bits, origin;
} Offer;

// Where and when a site last read shared memory without a note.
typedef struct {
    Memory *memory;
    u64 serial, floor;
} Skipped;

enum { PIECE = 16 };

// Which pieces of a shared memory may be read without a note.
typedef struct Skipping {
    u32 stamp;       // Of the latest such read.
    u32 first, end;  // The flags that may be set.
    u8 *flags;       // For each byte: whether it is written, and its piece has had such a read at that stamp.
    struct {
        u32 stored, skipped;  // The latest stamp of each.
    } pieces[];
} Skipping;

static u64 piece_count(u64 bytes) { return bytes / PIECE + 1; }
static u64 skipping_bytes(u64 bytes) { return sizeof(Skipping) + piece_count(bytes) * 2 * sizeof(u32); }

#define EACH_PIECE(piece, start, size) for (u64 piece = (start) / PIECE; piece <= ((start) + (size) - 1) / PIECE; piece++)

static inline void stamp_store(Memory *memory, u64 start, u64 size, u32 stamp) {
    Skipping *s = memory->skipping;
    if (s) EACH_PIECE(piece, start, size) s->pieces[piece].stored = MAX(s->pieces[piece].stored, stamp);
}

// The addresses from `low` on that one load may read without a call. native/windows.py reads it.
typedef struct Window {
    u64 low, constant_span, shared_span;
    u8 *data, *flags;
    struct Window *next;
} Window;

// A store whose value a study has yet to see.
typedef struct {
    struct Trail **trails;
    u8 *data;
    u64 start;
    u32 site;
} Stored;

enum { MOST_WIDENED = 1 << 18 };

// ir.Special gives the order.
enum { LOCAL_ID = 0, BLOCK_ID = 3, BLOCK_SIZE = 6, GRID_SIZE = 9, FLAT_ID = 12, WIDTH, DIMENSIONS, ACTIVE, GLOBAL_OFFSET = 19, SPECIALS = 22 };

typedef struct Engine {
    // Generated code reads these eight, at the offsets in native/helpers.py and native/windows.py.
    i64 fuel;
    u8 *origins;
    u32 spinning, yielding;
    Offer *offer;
    Request *request;
    u32 special[SPECIALS];
    u8 *all_set;

    Site *sites;
    Allocation *allocations;
    u64 allocation_count;
    u32 threads, thread_bits, width;
    u64 frame_stride, block_bytes;
    u32 (*positions)[3];
    u8 has_fences, has_subgroup_fences, hands_over, crosses_blocks, polls, has_bad_index, is_preempted, is_impatient;
    u8 has_extras, has_strong, has_counts, has_waiters, is_independent, has_skipped_too_much, has_atomics;
    u8 is_plain;  // Races are looked for, and nothing is traced or studied.

    struct Team *team;
    Block *block, *spare;
    Thread *thread;
    u8 *variables;
    u64 tag;  // The running thread and its stamp as a cell holds them, or 0 if they do not fit.
    u64 serial, changes, bytes;
    Skipped *skipped;  // For each site.
    u64 **widened;  // Cells that have been given a history since the last block ended.
    Window *opened;  // Those on shared memory.
    u32 widened_count;

    struct Handover *arrivals;  // At the barrier of the grid, in its present phase.
    u64 arrival_count;
    Stored stored;

    void *chunks, *unused;
    u8 *chunk_next, *chunk_end;
    Event *events;
    u32 event_count, event_room, joins[JOINS];
    struct {
        u32 root, mark, head, tail, heads[BUCKETS], marks[BUCKETS];
    } search;
    Offer absent[2];
    _Alignas(16) u8 scratch[LARGEST_ACCESS], no_origins[LARGEST_ACCESS];
} Engine;

// Generated code gives up at its next backward branch. Until then every access must still be safe.
COLD static void stop(Engine *e, enum Status status) {
    if (!e->request->status) e->request->status = status;
    e->fuel = -1;
}

static void *take(Engine *e, u64 bytes) {
    void *memory = bytes > e->request->memory_limit - e->bytes ? 0 : calloc(bytes + 1, 1);
    if (memory) e->bytes += bytes;
    else stop(e, OUT_OF_MEMORY);
    return memory;
}

static void give(Engine *e, void *memory, u64 bytes) {
    if (memory) e->bytes -= bytes;
    free(memory);
}

// Records of the memory model all have one size.
enum { RECORD = 40, CHUNK = 1 << 18 };

static void *take_record(Engine *e) {
    void **record = e->unused;
    if (record) {
        e->unused = *record;
        return record;
    }
    if (e->chunk_end - e->chunk_next < RECORD) {
        void **chunk = take(e, CHUNK);
        if (!chunk) return 0;
        *chunk = e->chunks;
        e->chunks = chunk;
        e->chunk_next = (u8 *)(chunk + 1);
        e->chunk_end = (u8 *)chunk + CHUNK;
    }
    e->chunk_next += RECORD;
    return e->chunk_next - RECORD;
}

static void give_record(Engine *e, void *record) {
    *(void **)record = e->unused;
    e->unused = record;
}

static Extras *extras_of(Engine *e, Thread *t) { return &e->block->extras[t->number]; }

static Who running(Engine *e, u32 site) { return (Who){e->block->number, e->thread->number, site}; }
static const Who nobody = {0, 0, NO_SITE};

static int ignores(Engine *e, enum Cause cause) { return e->request->ignored >> cause & 1; }
static int may_allow(Engine *e, enum Cause cause) { return e->request->allowed >> cause & 1; }

COLD static void report(Engine *e, enum Cause cause, Who first, Who second, u32 subject, i64 offset, u64 extent) {
    Request *r = e->request;
    if (r->status || ignores(e, cause)) return;
    if (r->ignored_in_shared >> cause & 1 && r->allocations[subject].memory->space == SHARED) return;
    for (Fault *each = r->faults; each < r->faults + r->fault_count; each++)
        if (each->first.site == first.site && each->second.site == second.site && each->cause == cause &&
            each->subject == subject) {
            each->count++;
            e->fuel -= 64;
            return;
        }
    if (r->fault_count == FAULTS_KEPT) stop(e, TOO_MANY_FAULTS);
    else r->faults[r->fault_count++] = (Fault){first, second, cause, subject, offset, extent, 1};
}

_Static_assert(__builtin_offsetof(Engine, all_set) == 128 && sizeof(Window) == 48, "native/windows.py");

static void close_windows(Engine *e) {
    for (; e->opened; e->opened = e->opened->next) e->opened->shared_span = 0;
}

static u64 mix(u64 hash, u64 word) {
    hash = (hash ^ word) * 0x9e3779b97f4a7c15;
    return hash ^ hash >> 29;
}

static u64 bit_of(u32 thread) { return 1ull << thread % GROUP; }

// Those of a group that are in a thread's subgroup.
static u64 subgroup_mask(Engine *e, u32 thread, u32 group) {
    u32 first = thread & -e->width;
    if (e->width >= GROUP) return (group * GROUP & -e->width) == first ? ~0ull : 0;
    return group == thread / GROUP ? ((1ull << e->width) - 1) << first % GROUP : 0;
}

// A cell that holds one access: 32 bits of block and thread, 14 of stamp, 16 of site and 2 of kind.
enum { ONE_READ = 1, ONE_WRITE = 2, SITE_SHIFT = 2, STAMP_SHIFT = 18, THREAD_SHIFT = 32 };

static u64 tag_of(Engine *e, u64 block, u32 thread, u64 stamp) {
    int fits = !(block >> (32 - e->thread_bits)) && !(stamp >> (THREAD_SHIFT - STAMP_SHIFT)) &&
               !(e->request->site_count >> (STAMP_SHIFT - SITE_SHIFT));
    return fits ? (block << e->thread_bits | thread) << THREAD_SHIFT | stamp << STAMP_SHIFT : 0;
}

static void retag(Engine *e) {
    Thread *t = e->thread;
    e->tag = tag_of(e, e->block->number, t->number, t->stamp);
    if (t->stamp != e->block->floor[SHARED] || t->fenced[SHARED] != THREAD) close_windows(e);
}
