// What Python hands to the core, and gets back. native/request.py mirrors it.
// The core includes no header, so that Clang alone can build it on any system.

typedef unsigned char u8;
typedef unsigned short u16;
typedef unsigned int u32;
typedef unsigned long long u64;
typedef long long i64;

enum Scope { THREAD, SUBGROUP, BLOCK, DEVICE, SCOPES };
enum Space { GLOBAL, SHARED, IMAGE, PRIVATE, CLASSES = PRIVATE };
enum Action {
    READ, WRITE, ATOMIC_READ, ATOMIC_WRITE, ATOMIC_UPDATE, FENCE, BARRIER, EXCHANGE, POLL, USE, COMMIT_COPIES, AWAIT_COPIES
};
enum Trait {
    POLLS = 1, WHOLE = 2, ANY_SPACE = 4, OVERWRITES = 8, COPIES = 16, PREEMPTS = 32, ASYNCHRONOUS = 64,
    INDEPENDENT = 1 << 7, NAMED = 1 << 8, COUNTED = 1 << 9, ARRIVES = 1 << 10,
    STRONG = 1 << 11, VOLATILE = 1 << 12, TESTED = 1 << 13, AWAITED = 1 << 14, BLIND = 1 << 15,
    BACKGROUND = 1 << 16, GATHERS = 1 << 17, COMPLETES = 1 << 18
};

// ir.Site describes the fields.
typedef struct {
    u32 traits;
    u16 size, alignment, kind;
    u8 action, scope, reach, meets, acquires, releases;
} Site;

typedef struct {
    u8 *data, *written;
    u64 size;
    u32 space, writable;
    u8 *touched;  // The core's own: whether any cell of each page is in use.
    u64 *cells;  // The core's own: one for each 1 << shift bytes.
    u32 shift;
    u32 has_copies;        // Whether one in the background may be under way.
    struct Trail **trails;
    struct Skipping *skipping;  // Of shared memory.
} Memory;

typedef struct {
    Memory *memory;
    u64 offset, size;
    u64 start;  // The array is what lies from here to `size`, so that its address is as unaligned as it is.
} Allocation;

// What does not fit is only counted.
typedef struct {
    u8 *data;
    u64 size, used;
} Log;

enum Cause {
    RACE, RACE_OF_SCOPES, NOT_VISIBLE, OUT_OF_BOUNDS, BAD_INDEX, WILD_ADDRESS, MISALIGNED, UNWRITTEN, UNSET_VALUE,
    DIVERGENCE, DEADLOCK, TRAP, OTHER_TURN, NOT_ACQUIRED, UNFINISHED_COPY, OUTSIDE_MASK, MASKS_DIFFER, ABSENT_LANE,
    NEVER_MEET, TOO_FEW_ARRIVE, OVERFLOWS
};
enum { NO_SITE = 0x7fffffff, EXITED = 0x7ffffffe, FAULTS_KEPT = 256 };

typedef struct {
    u64 block;
    u32 thread, site;
} Who;

typedef struct {
    Who first, second;
    u32 cause, subject;  // The subject is an allocation, or the origin of an unset value.
    i64 offset;
    u64 extent, count;
} Fault;

// study.py describes it.
typedef struct {
    u8 *memories, *stores;
    Fault *races;
    u64 race_count;
    Log nearby;
} Study;

enum Status { FINISHED, NEEDS_WRITABLE, WORTH_OPTIMIZING, TOO_MANY_FAULTS, ENDLESS, TOO_LONG, OUT_OF_MEMORY, NEEDS_NOTES,
              NEEDS_ONE_CORE, FAULT_IN_TEAM };

struct Engine;
// Runs a thread from a point, 0 being its start. Gives the point at which it waits, or 0 at its end.
typedef u32 (*Code)(struct Engine *, u8 *frame, u8 *variables, u32 point);

typedef struct Request {
    volatile i64 halt;  // Another thread makes it -1 to end the launch. Generated code reads it.
    u64 *counts;        // It adds to these, and assumes that they come second.
    Log trace, printed;
    u64 ignored;  // A bit for each cause that is not reported.
    u64 ignored_in_shared;  // The same, for causes whose subject is an allocation.
    u64 allowed;  // A bit for each cause that an allowance may cover, so that the launch must go on after it.
    Study *study;
    Code code;
    void (*crew)(struct Engine *, struct Request *);  // Starts `cw_help` in a thread. Given none, it waits for all.
    Site *sites;
    u32 *points;  // The site of each.
    u8 *noted;    // For each site, whether its reads of shared memory must leave a note. The core sets more.
    Memory *memories;
    Allocation *allocations;
    Memory *grid_barrier;
    u64 site_count, point_count, memory_count, allocation_count, counter_count;
    u64 frame_bytes, variable_bytes, offers, windows, straight_steps;
    u64 grid[3], block[3], offset[3], dimensions, width, seed, is_strict;
    u64 cores, budget, patience, block_limit, launch_limit, memory_limit;

    u64 status, is_cut_short, culprit, blocks_run, steps, fault_count;
    Who last;
    Fault faults[FAULTS_KEPT];
} Request;
