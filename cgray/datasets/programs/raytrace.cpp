// Ray-traces a scene described on standard input into a plain PPM image, and
// prints a character preview of it.
#include <cmath>
#include <cstdio>
#include <cstring>

namespace {

template <typename T>
struct Vec3 {
  T x{}, y{}, z{};

  Vec3 operator+(const Vec3& o) const { return {x + o.x, y + o.y, z + o.z}; }
  Vec3 operator-(const Vec3& o) const { return {x - o.x, y - o.y, z - o.z}; }
  Vec3 operator*(const Vec3& o) const { return {x * o.x, y * o.y, z * o.z}; }
  Vec3 operator*(T k) const { return {x * k, y * k, z * k}; }
  Vec3& operator+=(const Vec3& o) { return *this = *this + o; }
  T operator[](int axis) const { return axis == 0 ? x : axis == 1 ? y : z; }
  T Dot(const Vec3& o) const { return x * o.x + y * o.y + z * o.z; }

  template <typename F>
  auto Map(F f) const -> Vec3<decltype(f(x))> {
    return {f(x), f(y), f(z)};
  }
};

using Vec = Vec3<double>;

constexpr double kNear = 1e-6;
constexpr double kFar = 1e6;
constexpr int kWidth = 96;
constexpr int kHeight = 64;
constexpr int kBounces = 3;

Vec Unit(const Vec& v) { return v * (1 / std::sqrt(v.Dot(v))); }

struct Ray {
  Vec origin, direction;
  Vec At(double t) const { return origin + direction * t; }
};

struct Paint {
  Vec colour{1, 1, 1};
  double mirror = 0;
};

class Shape {
 public:
  explicit Shape(const Paint& paint) : paint_(paint) {}
  virtual ~Shape() = default;

  // A miss is any distance outside (kNear, kFar).
  virtual double Distance(const Ray& ray) const = 0;
  virtual Vec Normal(const Vec& point) const = 0;
  virtual Vec Colour(const Vec&) const { return paint_.colour; }
  double mirror() const { return paint_.mirror; }

 private:
  Paint paint_;
};

class Sphere final : public Shape {
 public:
  Sphere(const Paint& paint, Vec centre, double radius)
      : Shape(paint), centre_(centre), radius_(radius) {}

  double Distance(const Ray& ray) const override {
    const Vec offset = centre_ - ray.origin;
    const double along = offset.Dot(ray.direction);
    const double inside = radius_ * radius_ - offset.Dot(offset) + along * along;
    return inside < 0 ? kFar : along - std::sqrt(inside);
  }
  Vec Normal(const Vec& point) const override { return Unit(point - centre_); }

 private:
  Vec centre_;
  double radius_;
};

class Box : public Shape {
 public:
  Box(const Paint& paint, Vec centre, Vec half) : Shape(paint), centre_(centre), half_(half) {}

  double Distance(const Ray& ray) const override {
    double enter = -kFar, leave = kFar;
    for (int axis = 0; axis < 3; ++axis) {
      const double gap = centre_[axis] - ray.origin[axis], speed = ray.direction[axis];
      if (speed == 0) {
        if (std::fabs(gap) > half_[axis]) return kFar;
        continue;
      }
      const double reach = half_[axis] / std::fabs(speed);
      enter = std::fmax(enter, gap / speed - reach);
      leave = std::fmin(leave, gap / speed + reach);
    }
    return enter < leave ? enter : kFar;
  }
  Vec Normal(const Vec& point) const override {
    const Vec scaled = (point - centre_) * half_.Map([](double h) { return 1 / h; });
    return Unit(scaled.Map([](double s) { return std::fabs(s) > 1 - kNear ? s : 0.0; }));
  }

 private:
  Vec centre_, half_;
};

class Floor : public Shape {
 public:
  Floor(const Paint& paint, double height) : Shape(paint), height_(height) {}

  double Distance(const Ray& ray) const override {
    return ray.direction.y < 0 ? (height_ - ray.origin.y) / ray.direction.y : kFar;
  }
  Vec Normal(const Vec&) const override { return {0, 1, 0}; }

 private:
  double height_;
};

template <class Base>
class Chequered final : public Base {
 public:
  using Base::Base;

  Vec Colour(const Vec& point) const override {
    const auto tile = point.Map([](double c) { return static_cast<long>(std::floor(c)); });
    return Base::Colour(point) * ((tile.x + tile.z) & 1 ? 0.35 : 1.0);
  }
};

template <typename T, int N>
class Owner {
 public:
  Owner() = default;
  Owner(const Owner&) = delete;
  ~Owner() {
    while (size_ > 0) delete items_[--size_];
  }

  template <typename U = T, typename... Args>
  bool Add(const Args&... args) {
    if (size_ == N) return false;
    items_[size_++] = new U{args...};
    return true;
  }
  T* const* begin() const { return items_; }
  T* const* end() const { return items_ + size_; }

 private:
  T* items_[N];
  int size_ = 0;
};

struct Light {
  Vec position, colour;
};

class Scene {
 public:
  bool Parse(const char* line) {
    char word[16] = "";
    Vec a, b;
    const int numbers = std::sscanf(line, "%15s %lf %lf %lf %lf %lf %lf", word, &a.x, &a.y, &a.z,
                                    &b.x, &b.y, &b.z) - 1;
    const auto is = [&](const char* name, int count) {
      return numbers == count && std::strcmp(word, name) == 0;
    };
    if (is("paint", 4)) {
      paint_ = {a, b.x};
      return true;
    }
    if (is("light", 6)) return lights_.Add(a, b);
    if (is("sphere", 4)) return b.x > 0 && shapes_.Add<Sphere>(paint_, a, b.x);
    if (is("box", 6)) return shapes_.Add<Box>(paint_, a, b);
    if (is("crate", 6)) return shapes_.Add<Chequered<Box>>(paint_, a, b);
    if (is("floor", 1)) return shapes_.Add<Chequered<Floor>>(paint_, a.x);
    return word[0] == '#';
  }

  Vec Trace(const Ray& ray, int bounces) {
    double distance = kFar;
    const Shape* shape = Nearest(ray, distance);
    if (!shape) return Vec{0.5, 0.7, 0.9} * (0.4 + 0.6 * std::fabs(ray.direction.y));

    const Vec point = ray.At(distance), normal = shape->Normal(point);
    const Vec bounce = ray.direction - normal * (2 * normal.Dot(ray.direction));
    const Vec surface = shape->Colour(point);
    Vec seen = surface * 0.1;
    for (const Light* light : lights_) {
      const Vec path = light->position - point, towards = Unit(path);
      double range = path.Dot(towards);
      if (normal.Dot(towards) <= 0 || Nearest({point, towards}, range)) continue;
      seen += surface * light->colour * normal.Dot(towards);
      if (bounce.Dot(towards) > 0) seen += light->colour * std::pow(bounce.Dot(towards), 24);
    }
    if (shape->mirror() > 0 && bounces > 0)
      seen = seen * (1 - shape->mirror()) + Trace({point, bounce}, bounces - 1) * shape->mirror();
    return seen;
  }

  long rays() const { return rays_; }

 private:
  const Shape* Nearest(const Ray& ray, double& limit) {
    const Shape* nearest = nullptr;
    ++rays_;
    for (const Shape* shape : shapes_) {
      const double t = shape->Distance(ray);
      if (t > kNear && t < limit) {
        limit = t;
        nearest = shape;
      }
    }
    return nearest;
  }

  Owner<Shape, 16> shapes_;
  Owner<Light, 2> lights_;
  Paint paint_;
  long rays_ = 0;
};

}  // namespace

int main(int argc, char** argv) {
  Scene scene;
  for (char line[128]; std::fgets(line, sizeof line, stdin);)
    if (!scene.Parse(line)) std::printf("ignored: %s", line);

  std::FILE* image = argc > 1 ? std::fopen(argv[1], "w") : nullptr;
  if (!image) return 1;
  std::fprintf(image, "P3\n%d %d\n255\n", kWidth, kHeight);
  for (int row = 0; row < kHeight; ++row) {
    for (int column = 0; column < kWidth; ++column) {
      const Vec aim{column - kWidth / 2.0, kHeight / 2.0 - row, 79.31};
      const Vec3<int> pixel = scene.Trace({{0.137, 0.419, -5.23}, Unit(aim)}, kBounces).Map([](double c) {
        return c >= 1 ? 255 : static_cast<int>(255 * std::sqrt(c));
      });
      std::fprintf(image, "%d %d %d\n", pixel.x, pixel.y, pixel.z);
      if (row % 2 == 0) std::putchar(" .:-=+*#"[pixel.Dot({2, 5, 1}) / 256]);
    }
    if (row % 2 == 0) std::putchar('\n');
  }
  std::fclose(image);
  std::printf("%ld rays\n", scene.rays());
}
