// Run the blocks of a launch, one at a time and each to its end, unless it spins: then others get their turn.

#include "request.h"
#include "state.h"
#include "floats.h"
#include "order.h"
#include "history.h"
#include "copies.h"
#include "log.h"
#include "study.h"
#include "access.h"
#include "meeting.h"
#include "matrices.h"
#include "printing.h"
#include "block.h"
#include "team.h"

#define EACH_SHARED(index, r) for (u64 index = 0; index < (r)->memory_count; index++) if ((r)->memories[index].space == SHARED)

enum { WAITING_BYTES = 64 << 20 };
// In the random order, the first blocks may also be set aside after an atomic. Or else none would see another half done.
enum { INTERLEAVED_BLOCKS = 32, PREEMPTIONS = 3 };

static u64 rounded(u64 bytes) { return (bytes + 15) & ~15ull; }

// Lays a block's parts out after it, and gives their end.
static u64 lay_out(Engine *e, Block *block, int is_real) {
    Request *r = e->request;
    u64 at = (u64)(is_real ? block : 0) + rounded(sizeof *block);
#define PART(bytes) (void *)((at += rounded(bytes)) - rounded(bytes))
    block->threads = PART(e->threads * sizeof(Thread));
    block->fences = PART(e->has_fences || e->hands_over ? e->threads * sizeof(Fences) : 0);
    block->extras = PART(e->has_extras ? e->threads * sizeof(Extras) : 0);
    block->barriers = PART(e->has_counts ? NAMES * sizeof(NamedBarrier) : 0);
    block->memories = PART(r->memory_count * sizeof(Memory));
    block->frames = PART(r->frame_bytes + 2 * r->variable_bytes + LARGEST_ACCESS + e->threads * e->frame_stride);
    block->offers = PART(e->threads * r->offers * sizeof(Offer));
    EACH_SHARED(each, r) {
        u64 size = r->memories[each].size;
        u8 *data = PART(size), *written = PART(size), *flags = PART(size);
        Skipping *skipping = PART(skipping_bytes(size));
        if (is_real) block->memories[each] = (Memory){data, written, size, SHARED, 1, .skipping = skipping}, skipping->flags = flags;
    }
    return at;
}

static Block *start_block(Engine *e, u64 number) {
    Request *r = e->request;
    Block *block = e->spare;
    if (block) e->spare = block->next;
    else if ((block = take(e, e->block_bytes))) lay_out(e, block, 1);
    else return 0;
    block->number = number;
    block->serial = ++e->serial;
    block->steps = block->stuck_at = 0;
    block->preemptions = r->seed >= 2 && block->serial <= INTERLEAVED_BLOCKS ? PREEMPTIONS : 0;
    block->shuffle = (r->seed < 2 ? -r->seed : mix(mix(r->seed, number), 1) >> 32) & ((1u << e->thread_bits) - 1);
    fill(block->floor, 0, sizeof block->floor);
    block->copied = block->flag = block->is_resting = block->copies = block->rested_at = 0;
    if (e->has_extras) fill(block->extras, 0, e->threads * sizeof(Extras));
    if (e->has_counts) fill(block->barriers, 0, NAMES * sizeof(NamedBarrier));
    for (u32 each = 0; each < e->threads; each++) block->threads[each] = (Thread){each, READY, .stamp = 1};
    if (e->has_fences || e->hands_over) fill(block->fences, 0, e->threads * sizeof(Fences));
    return block;
}

static void retire(Engine *e, Block *block) {
    while (e->widened_count) narrow(e, e->widened[--e->widened_count], block->number);
    for (u32 each = 0; block->copies && each < e->threads; each++) drop_copies(e, &block->extras[each]);
    EACH_SHARED(each, e->request) {
        Memory *memory = &block->memories[each];
        memory->skipping->stamp = memory->has_copies = 0;
        if (!memory->cells) continue;
        fill(memory->skipping->pieces, 0, skipping_bytes(memory->size) - sizeof(Skipping));
        for (u64 *cell = memory->cells; cell < memory->cells + cell_count(memory); cell++)
            if (*cell) forget(e, cell);
        fill(memory->written, 0, memory->size);
        fill(memory->data, 0, memory->size);
        e->request->steps += memory->size / 4;
    }
    block->next = e->spare;
    e->spare = block;
}

static enum Rest give_turn(Engine *e, Block *block) {
    Request *r = e->request;
    e->block = block;
    block->is_resting = 0;
    e->special[BLOCK_ID] = block->number % r->grid[0];
    e->special[BLOCK_ID + 1] = block->number / r->grid[0] % r->grid[1];
    e->special[BLOCK_ID + 2] = block->number / r->grid[0] / r->grid[1];
    // A fault may be the very reason that a loop goes on.
    u64 limit = r->block_limit >> (r->fault_count && !r->allowed ? 4 : 0);
    i64 allowed = limit - MIN(limit, block->steps), fuel = MIN((u64)allowed, r->patience);
    e->fuel = fuel;
    EACH_SHARED(each, r) r->memories[each] = block->memories[each];
    enum Rest rest = run_block(e);
    close_windows(e);
    if (e->has_skipped_too_much) r->status = NEEDS_NOTES;
    compare_stored(e);
    EACH_SHARED(each, r) block->memories[each] = r->memories[each];
    block->steps += fuel - e->fuel;
    r->steps += fuel - e->fuel;
    if (e->fuel < 0) stop(e, fuel < allowed ? WORTH_OPTIMIZING : ENDLESS);
    block->stuck_at = rest == STUCK ? e->changes : 0;
    return rest;
}

static u64 gcd(u64 a, u64 b) { return b ? gcd(b, a % b) : a; }

// The order in which blocks start, and which are left out to keep to the budget.
typedef struct {
    u64 count, taken, next, stride;
} Queue;

static Queue make_queue(Request *r) {
    u64 count = r->grid[0] * r->grid[1] * r->grid[2];
    if (r->seed < 2) return (Queue){count, 0, r->seed ? count - 1 : 0, r->seed ? count - 1 : 1};
    Queue queue = {count, 0, mix(r->seed, 2) % count, mix(r->seed, 3) % count};
    while (gcd(count, queue.stride) != 1) queue.stride++;
    return queue;
}

// The sample is spread evenly, in pairs of neighbours, and ends with the last block. Blocks that may wait for earlier
// ones are not skipped over: their sample is the first of them.
static void keep_to_budget(Engine *e, Queue *queue) {
    Request *r = e->request;
    u64 left = queue->count - queue->taken;
    if (!r->blocks_run || !left) return;
    double each = (double)r->steps / r->blocks_run, needed = each * left, room = (double)r->budget - r->steps;
    double expected = r->steps + MIN(needed, room);
    if (r->steps > r->patience / 16 && expected > r->patience) stop(e, WORTH_OPTIMIZING);
    if (r->steps > r->launch_limit / 1024 && expected > r->launch_limit) stop(e, TOO_LONG);
    if (needed <= room && needed > STEPS_WORTH_A_TEAM && r->steps > STEPS_WORTH_A_TEAM / 64 && left > 1 &&
        !(queue->count >> 32) && may_have_team(e))
        form_team(e, queue->taken, queue->count);
    // Until a quarter is spent, the first blocks may not be like the rest.
    if (needed <= room || r->steps < r->budget / 4) return;
    u64 skipped = e->polls          ? (room < 0 ? left : 0)
                  : room < 2 * each ? left - 1
                  : r->blocks_run % 2 ? 0
                                      : MIN(left - 1, (u64)(2 * (needed / room - 1)));
    queue->taken += skipped;
    for (u64 stride = queue->stride; skipped; skipped /= 2, stride = 2 * stride % queue->count)
        if (skipped % 2) queue->next = (queue->next + stride) % queue->count;
}

static void report_deadlock(Engine *e, Block *block) {
    e->block = block;
    Thread *spinner = block->threads;
    while (spinner->state != SPINNING && spinner + 1 < block->threads + e->threads) spinner++;
    e->request->is_cut_short = 1;
    report(e, DEADLOCK, waiting(e, spinner), nobody, 0, 0, 0);
}

static void move_first_to_end(Block **list) {
    Block *first = *list;
    for (*list = first->next; *list;) list = &(*list)->next;
    *list = first, first->next = 0;
}

// With no atomics, no block waits for another.
static void run_shares(Engine *e) {
    Request *r = e->request;
    Queue queue = make_queue(r);
    for (u64 start; (start = claim(e)) < queue.count;)
        for (u64 index = start; index < MIN(queue.count, start + e->team->share); index++) {
            Block *block = start_block(e, (queue.next + index * queue.stride) % queue.count);
            if (!block) return call_off(e->team);
            if (give_turn(e, block) != DONE) stop(e, NEEDS_ONE_CORE);
            r->blocks_run++;
            retire(e, block);
            e->event_count = 1, e->search.root = 0;
            if (r->steps > r->launch_limit / r->cores) stop(e, TOO_LONG);
            if (has_failed(r)) return call_off(e->team);
        }
}

static void run_blocks(Engine *e) {
    Request *r = e->request;
    Queue queue = make_queue(r);
    Block *waiters = 0;  // The newest first.
    u64 waiter_count = 0;
    for (int all_stuck = 0, newest_rests = 0; !r->status && (waiters || queue.taken < queue.count);) {
        int has_room = waiter_count * e->block_bytes < WAITING_BYTES && !(waiters && e->serial == INTERLEAVED_BLOCKS);
        if (queue.taken < queue.count && (all_stuck || has_room)) {
            Block *block = start_block(e, queue.next);
            if (!block) break;
            queue.taken++;
            queue.next = (queue.next + queue.stride) % queue.count;
            all_stuck = 0;
            e->has_waiters = waiters != 0;
            if (give_turn(e, block) != DONE) {
                block->next = waiters;
                waiters = block;
                waiter_count++;
                newest_rests = block->is_resting;
                continue;
            }
            r->blocks_run++;
            retire(e, block);
            if (waiters) continue;
            if (!e->crosses_blocks) e->event_count = 1, e->search.root = 0;
            keep_to_budget(e, &queue);
            if (e->team) return run_shares(e), disband(e);
        } else if (all_stuck && e->is_impatient) {
            report_deadlock(e, waiters);
            break;
        } else if (all_stuck) {  // The last hope: a lane spins for another, which waits for it at a subgroup operation.
            for (Block *block = waiters; block; block = block->next) block->stuck_at = 0;
            e->is_impatient = 1, all_stuck = 0;
        } else {
            all_stuck = 1;
            e->has_waiters = waiter_count > 1;
            if (newest_rests) move_first_to_end(&waiters), newest_rests = 0;
            for (Block **link = &waiters, *block; (block = *link) && !r->status;) {
                int may_go_on = block->stuck_at != e->changes;
                all_stuck &= !may_go_on;
                if (may_go_on && give_turn(e, block) == DONE) {
                    *link = block->next;
                    waiter_count--;
                    r->blocks_run++;
                    retire(e, block);
                } else {
                    link = &block->next;
                }
            }
            if (r->steps > r->launch_limit) stop(e, TOO_LONG);
        }
    }
    for (Block *next; waiters; waiters = next) next = waiters->next, retire(e, waiters);
}

// Finds which parts of the memory model the kernel can use at all. The others then cost nothing.
static void survey(Engine *e) {
    int updates = 0, releases = 0, releases_widely = 0;
    for (Site *site = e->sites; site < e->sites + e->request->site_count; site++) {
        int atomic = site->action >= ATOMIC_READ && site->action <= ATOMIC_UPDATE;
        updates |= (atomic || site->traits & VOLATILE) && site->action != ATOMIC_READ;
        e->has_atomics |= atomic || site->action == POLL;
        releases |= site->releases;
        e->has_strong |= !!(site->traits & STRONG);
        e->has_counts |= !!(site->traits & COUNTED);
        e->is_independent |= site->traits & INDEPENDENT && site->meets == SUBGROUP;
        e->has_extras |= e->is_independent || site->traits & (STRONG | BACKGROUND) || site->action >= COMMIT_COPIES;
        releases_widely |= site->releases && site->scope == DEVICE;
        e->polls |= site->action == POLL && !(site->traits & PREEMPTS);
        e->has_fences |= site->action == FENCE || (site->action == BARRIER && site->releases & ~site->acquires);
        e->has_subgroup_fences |= site->scope == SUBGROUP && (atomic || site->action == FENCE);
    }
    e->hands_over = updates && releases;
    e->crosses_blocks = updates && releases_widely;
}

static int set_up(Engine *e, Request *r) {
    *e = (Engine){.request = r, .sites = r->sites, .allocations = r->allocations, .allocation_count = r->allocation_count,
                  .threads = r->block[0] * r->block[1] * r->block[2], .width = r->width, .changes = 1, .event_count = 1,
                  .is_plain = !(r->trace.size || r->study || r->ignored >> RACE & 1), .absent = {{0, 1}, {0, 2}}};
    e->origins = e->all_set = e->no_origins;
    survey(e);
    while (1u << e->thread_bits < MAX(e->threads, e->width)) e->thread_bits++;
    // Threads that never wait can all use one frame.
    if (r->point_count > 1) e->frame_stride = rounded(r->frame_bytes + 2 * r->variable_bytes + r->offers * sizeof(Offer));
    e->block_bytes = lay_out(e, &(Block){0}, 0);
    for (u32 axis = 0; axis < 3; axis++) e->special[BLOCK_SIZE + axis] = r->block[axis], e->special[GRID_SIZE + axis] = r->grid[axis];
    for (u32 axis = 0; axis < 3; axis++) e->special[GLOBAL_OFFSET + axis] = r->offset[axis];
    e->special[WIDTH] = r->width;
    e->special[DIMENSIONS] = r->dimensions;
    e->skipped = calloc(r->site_count + 1, sizeof *e->skipped);
    e->widened = malloc(MOST_WIDENED * sizeof *e->widened);
    if (!e->skipped || !e->widened) return stop(e, OUT_OF_MEMORY), 0;
    if (!(e->positions = take(e, e->threads * sizeof *e->positions))) return 0;
    for (u32 each = 0; each < e->threads; each++) {
        e->positions[each][0] = each % r->block[0];
        e->positions[each][1] = each / r->block[0] % r->block[1];
        e->positions[each][2] = each / r->block[0] / r->block[1];
    }
    return 1;
}

static void tear_down(Engine *e) {
    Request *r = e->request;
    for (Block *block = e->spare, *next; block; block = next) {
        next = block->next;
        EACH_SHARED(each, r) free(block->memories[each].cells);
        free(block);
    }
    for (Memory *each = r->memories; each < r->memories + r->memory_count; each++)
        if (each->space != SHARED) free(each->cells);
    for (void **chunk = e->chunks, **next; chunk; chunk = next) next = *chunk, free(chunk);
    free(e->events), free(e->positions), free(e->skipped), free(e->widened);
    free((Window *)e - r->windows);
}

static Engine *make_engine(Request *r) {
    Window *windows = calloc(1, r->windows * sizeof(Window) + sizeof(Engine));
    Engine *e = windows ? (Engine *)(windows + r->windows) : 0;
    if (e && !set_up(e, r)) tear_down(e), e = 0;
    return e;
}

void cw_help(Engine *e) { run_shares(e); }

void cw_launch(Request *r) {
    Engine *e = make_engine(r);
    if (e) run_blocks(e), tear_down(e);
    else r->status = OUT_OF_MEMORY;
}
