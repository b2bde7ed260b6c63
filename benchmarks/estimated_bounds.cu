// Ordinary kernels on the rows of a matrix, one thread a row. Each can be right in several ways, or have a fault.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

enum Way { FORWARDS, BACKWARDS, TREE, OTHER_FORMULA, DROPPED_TERM, OFF_BY_ONE, HALF_ACCUMULATOR };

// The sum of a(i) * b(i).
template <class A, class B>
__device__ float total(int n, int way, A a, B b) {
    float parts[16] = {};
    for (int turn = 0; turn < n; turn++) {
        int i = way == BACKWARDS ? n - 1 - turn : way == OFF_BY_ONE ? min(turn + 1, n - 1) : turn;
        float& sum = parts[way == TREE ? i % 16 : 0];
        if (way == DROPPED_TERM && i == n / 3) continue;
        sum = way == OTHER_FORMULA ? fmaf(a(i), b(i), sum) : __fadd_rn(sum, __fmul_rn(a(i), b(i)));
        if (way == HALF_ACCUMULATOR) sum = __half2float(__float2half(sum));
    }
    for (int step = 8; step; step /= 2)
        for (int i = 0; i < step; i++) parts[i] += parts[i + step];
    return parts[0];
}

#define KERNEL(name, Out) template <class T> __global__ void name(const T* xs, const T* ws, Out* y, int n, int way)
#define ROW \
    const int row = blockIdx.x; \
    [[maybe_unused]] const bool other = way == OTHER_FORMULA; \
    [[maybe_unused]] auto x = [=](int i) { return float(xs[row * n + i]); }; \
    [[maybe_unused]] auto w = [=](int i) { return float(ws[i]); }; \
    [[maybe_unused]] auto one = [](int) { return 1.0f; };
#define ELEMENTS for (int i = 0, at; at = way == OFF_BY_ONE && i == n / 3 ? i + 1 : i, i < n; i++)

KERNEL(sum, T) { ROW y[row] = total(n, way, x, one); }

KERNEL(gemv_accumulating, T) { ROW y[row] = 0.7f * total(n, way, x, w) + 0.3f * float(y[row]); }

KERNEL(gram_matrix, T) {
    ROW for (int j = 0; j < gridDim.x; j++)
        y[row * gridDim.x + j] = total(n, way, x, [=](int i) { return float(xs[j * n + i]); });
}

KERNEL(variance, T) {
    ROW float mean = total(n, way, x, one) / n;
    auto centred = [=](int i) { return x(i) - mean; };
    y[row] = total(n, way, centred, centred) / n;
}

KERNEL(layer_norm_in_place, T) {
    ROW auto old = [=](int i) { return float(y[row * n + i]); };
    float mean = total(n, way, old, one) / n;
    auto centred = [=](int i) { return old(i) - mean; };
    float variance = total(n, way, centred, centred) / n + 1e-5f;
    for (int i = 0; i < n; i++)
        y[row * n + i] = (other ? centred(i) * rsqrtf(variance) : centred(i) / sqrtf(variance)) * w(i);
}

KERNEL(softmax, T) {
    ROW float top = -INFINITY;
    for (int i = 0; i < n; i++) top = fmaxf(top, x(i));
    auto e = [=](int i) { return other ? __expf(x(i) - top) : expf(x(i) - top); };
    float sum = total(n, way, e, one);
    for (int i = 0; i < n; i++) y[row * n + i] = other ? e(i) * (1 / sum) : e(i) / sum;
}

// With one query. Like tensor cores, the other formula rounds the weights to T.
KERNEL(attention, T) {
    ROW float top = -INFINITY;
    for (int i = 0; i < n; i++) top = fmaxf(top, x(i));
    auto e = [=](int i) { return other ? float(T(exp2f((x(i) - top) * 1.44269504f))) : expf(x(i) - top); };
    y[row] = total(n, way, e, w) / total(n, way, e, one);
}

KERNEL(prefix_sum, T) {
    ROW for (int j = 0; j < 8; j++) y[row * 8 + j] = total((j + 1) * (n / 8), way, x, one);
}

KERNEL(second_difference, T) {
    ROW ELEMENTS {
        float left = x(max(at - 1, 0)), right = x(min(at + 1, n - 1));
        if (way == DROPPED_TERM && i == n / 3) right = 0;
        y[row * n + i] = other ? (left - x(at)) + (right - x(at)) : left + right - 2 * x(at);
    }
}

KERNEL(gelu, T) {
    ROW ELEMENTS {
        float v = x(at), inner = 0.7978845608f * (v + (way == DROPPED_TERM ? 0 : 0.044715f * v * v * v));
        y[row * n + i] = other ? v / (1 + __expf(-2 * inner)) : 0.5f * v * (1 + tanhf(inner));
    }
}

KERNEL(softplus, T) {
    ROW ELEMENTS {
        float e = expf(-fabsf(x(at)));
        y[row * n + i] = fmaxf(x(at), 0) + (way == DROPPED_TERM ? 0 : other ? log1pf(e) : logf(1 + e));
    }
}

// The other formula does all its arithmetic in T.
KERNEL(polynomial, T) {
    ROW ELEMENTS {
        T v = x(at), u = w(i), last = way == DROPPED_TERM ? T(0.0f) : u;
        y[row * n + i] = other ? (v * T(0.25f) - u) * v + last : T((x(at) * 0.25f - w(i)) * x(at) + float(last));
    }
}

KERNEL(quantize, int) {
    ROW float top = 0;
    for (int i = 0; i < n; i++) top = fmaxf(top, fabsf(x(i)));
    ELEMENTS y[row * n + i] = floorf((other ? x(at) * (7 / top) : x(at) / top * 7) + (way == DROPPED_TERM ? 0 : 0.5f));
}
