//! C arguments as they arrive, one type for each shape in the table of procedures.
//!
//! The exports make these, on the application's promise that its pointers are good for what the standard says.
//! That is the unsafe step: from there on, using them is safe.

use std::fmt;
use std::marker::PhantomData;

use tern_datatype::{Buffer, Datatype, Named, Typed};
use tern_error::{Error, Result};

use crate::abi::PREDEFINED;
use crate::{Abi, Committed, Constant, Decode, Encode, Handle, Meaning};

pub struct Parameter {
    pub abi: &'static Abi,
    pub name: &'static str,
    pub meaning: Meaning,
    /// The bytes in one value.
    pub width: u8,
}

impl Parameter {
    /// An error that names the parameter and its value.
    #[cold]
    #[inline(never)]
    pub(crate) fn reject(&self, shown: &dyn fmt::Display, reason: fmt::Arguments) -> Error {
        Error::new(self.meaning.class(), format_args!("{} is {shown}, {reason}", self.name))
    }

    #[cold]
    #[inline(never)]
    pub(crate) fn null(&self) -> Error {
        tern_error::error!(Arg, "{} is a null pointer", self.name)
    }
}

/// An argument passed by value.
#[derive(Clone, Copy)]
pub struct Value<'call> {
    pub(crate) parameter: &'static Parameter,
    raw: i64,
    call: PhantomData<&'call ()>,
}

/// The address of one value.
#[derive(Clone, Copy)]
pub struct Reference<'call>(pub(crate) Value<'call>);

/// The address of several.
#[derive(Clone, Copy)]
pub struct Array<'call> {
    pub(crate) start: Value<'call>,
    length: Option<Value<'call>>,
}

/// A buffer with its count and datatype.
#[derive(Clone, Copy)]
pub struct Data<'call> {
    pub base: Value<'call>,
    pub count: Value<'call>,
    pub datatype: Value<'call>,
}

impl<'call> Value<'call> {
    /// # Safety
    /// `raw` is what the application passed for this parameter, and the value is dropped before the call returns.
    #[inline(always)]
    pub unsafe fn new(parameter: &'static Parameter, raw: i64) -> Self {
        Self { parameter, raw, call: PhantomData }
    }

    #[inline(always)]
    pub fn get<T: Decode<'call>>(self) -> Result<T> {
        T::decode(self)
    }

    /// The C value, widened.
    #[inline(always)]
    pub fn raw(self) -> i64 {
        self.raw
    }

    #[inline(always)]
    pub fn abi(self) -> &'static Abi {
        self.parameter.abi
    }

    #[inline(always)]
    pub fn meaning(self) -> Meaning {
        self.parameter.meaning
    }

    #[inline(always)]
    pub fn is(self, constant: Constant) -> bool {
        self.raw == self.abi()[constant]
    }

    #[inline(always)]
    pub fn is_handle(self, constant: Constant) -> bool {
        self.raw == self.abi().raw(constant.into())
    }

    pub fn handle(self) -> Handle {
        Handle::from_bits(self.raw).unwrap_or_else(|| match PREDEFINED.get(usize::from(self.candidate())) {
            Some(&(constant, _)) if self.is_handle(constant) => constant.into(),
            _ => Handle::INVALID,
        })
    }

    /// The only predefined handle that this could be.
    #[inline(always)]
    pub(crate) fn candidate(self) -> u8 {
        // Keyvals and the tool interface's handles have tables too, but no predefined objects.
        // SAFETY: the application passed this as a handle.
        if self.meaning().is_handle() { unsafe { self.abi().candidate(self.raw) } } else { u8::MAX }
    }

    /// An error of the parameter's class: "NAME is VALUE, REASON".
    #[cold]
    #[inline(never)]
    pub fn reject(self, reason: fmt::Arguments) -> Error {
        self.parameter.reject(&self, reason)
    }

    #[inline(always)]
    pub fn require(self, condition: bool, reason: &str) -> Result<()> {
        if condition { Ok(()) } else { Err(self.reject(format_args!("{reason}"))) }
    }

    /// Refuses a null pointer.
    ///
    /// # Safety
    /// `Function` is the pointer type of this callback.
    pub unsafe fn function<Function: Copy>(self) -> Result<Function> {
        const { assert!(size_of::<Function>() == size_of::<i64>()) };
        // SAFETY: the caller's promise.
        Ok(unsafe { std::mem::transmute_copy(&self.not_null()?.raw) })
    }

    /// As [`Self::function`], and whether the function is Fortran's.
    ///
    /// # Safety
    /// As there.
    pub unsafe fn function_of_any_language<Function: Copy>(self) -> Result<(Function, bool)> {
        let address = Self { raw: self.raw & !tern_procedures::FORTRAN_CALLBACK, ..self };
        // SAFETY: the caller's promise.
        Ok((unsafe { address.function() }?, address.raw != self.raw))
    }

    /// An argument list as an array of strings.
    pub fn strings(self) -> Array<'call> {
        assert_eq!(self.meaning(), Meaning::Strings);
        Array { start: self, length: None }
    }

    /// A buffer whose count and datatype the table does not give.
    #[inline(always)]
    pub fn typed(self, count: usize, datatype: Committed) -> Result<Typed> {
        self.check_buffer(count, datatype.0)?;
        // SAFETY: the count is checked, and the application promises the memory.
        Ok(unsafe { Typed::new(self.raw as *mut u8, count, datatype.0.clone()) })
    }

    /// A block that lies `offset` bytes from this address. From `MPI_BOTTOM`, the offset may be an address itself.
    pub fn typed_at(self, offset: isize, count: usize, datatype: Committed) -> Result<Typed> {
        const FIRST_PAGE: isize = 4096;
        let start = Self { raw: self.raw.wrapping_add(offset as i64), ..self };
        if self.raw != 0 || offset < FIRST_PAGE {
            self.check_buffer(count, datatype.0)?;
        }
        start.typed(count, datatype)
    }

    #[inline(always)]
    fn check_buffer(self, count: usize, datatype: &Datatype) -> Result<()> {
        let size = datatype.packed_size(count)?;
        if self.raw <= 1 && size > 0 { self.check_special_buffer(datatype) } else { Ok(()) }
    }

    #[cold]
    #[inline(never)]
    fn check_special_buffer(self, datatype: &Datatype) -> Result<()> {
        if self.is(Constant::MPI_IN_PLACE) {
            return Err(self.parameter.reject(&"MPI_IN_PLACE", format_args!("which is not allowed here")));
        }
        // `MPI_BOTTOM` is a null pointer too, but its datatypes hold addresses.
        self.require(self.raw != 0 || datatype.true_lower_bound() != 0, "but the data is not empty")
    }

    /// # Safety
    /// This is the address of more than `index` values.
    #[inline(always)]
    unsafe fn load(self, index: usize) -> Self {
        // SAFETY: the caller's promise.
        let raw = unsafe {
            match self.parameter.width {
                1 => (self.raw as *const i8).add(index).read().into(),
                4 => (self.raw as *const i32).add(index).read_unaligned().into(),
                _ => (self.raw as *const i64).add(index).read_unaligned(),
            }
        };
        Self { raw, ..self }
    }

    /// # Safety
    /// This is the address of more than `index` writable values.
    #[inline(always)]
    unsafe fn store(self, index: usize, raw: i64) {
        // SAFETY: the caller's promise.
        unsafe {
            match self.parameter.width {
                1 => (self.raw as *mut i8).add(index).write(raw as i8),
                4 => (self.raw as *mut i32).add(index).write_unaligned(raw as i32),
                _ => (self.raw as *mut i64).add(index).write_unaligned(raw),
            }
        }
    }

    #[inline(always)]
    pub(crate) fn not_null(self) -> Result<Self> {
        if self.raw == 0 { Err(self.parameter.null()) } else { Ok(self) }
    }
}

impl fmt::Display for Value<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.meaning() {
            Meaning::Buffer | Meaning::Pointer | Meaning::Callback if self.raw == 0 => {
                write!(formatter, "a null pointer")
            }
            Meaning::Buffer | Meaning::Pointer | Meaning::Callback => write!(formatter, "{:#x}", self.raw),
            // MPICH gives this the value of `MPI_REQUEST_NULL`.
            Meaning::Message if self.is_handle(Constant::MPI_MESSAGE_NULL) => write!(formatter, "MPI_MESSAGE_NULL"),
            meaning if meaning.is_handle() => match self.handle().constant() {
                Some(constant) if self.raw != 0 || meaning == Meaning::File => formatter.write_str(constant.name()),
                _ if self.raw < 0 => write!(formatter, "{:#x}", self.raw as i32),
                _ => write!(formatter, "{:#x}", self.raw),
            },
            _ => write!(formatter, "{}", self.raw),
        }
    }
}

impl<'call> Reference<'call> {
    /// # Safety
    /// As for [`Value::new`].
    #[inline(always)]
    pub unsafe fn new(parameter: &'static Parameter, address: i64) -> Self {
        // SAFETY: the caller's promise.
        Self(unsafe { Value::new(parameter, address) })
    }

    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.0.raw == 0
    }

    /// Refuses a null pointer, before the call has had any effect.
    #[inline(always)]
    pub fn check(self) -> Result<()> {
        if self.0.meaning() == Meaning::Status && self.0.is(Constant::MPI_STATUS_IGNORE) {
            return Ok(());
        }
        self.0.not_null().map(drop)
    }

    #[inline(always)]
    pub fn value(self) -> Result<Value<'call>> {
        // SAFETY: the application promises one value at an address that is not null.
        Ok(unsafe { self.0.not_null()?.load(0) })
    }

    #[inline(always)]
    pub fn get<T: Decode<'call>>(self) -> Result<T> {
        self.value()?.get()
    }

    #[inline(always)]
    pub fn set(self, value: impl Encode) -> Result<()> {
        // SAFETY: as in `value`.
        unsafe { self.0.not_null()?.store(0, value.encode(self.0.parameter)?) };
        Ok(())
    }
}

/// The methods that take an index or a length trust it to be within the size that the standard gives the array.
impl<'call> Array<'call> {
    /// # Safety
    /// As for [`Value::new`].
    #[inline(always)]
    pub unsafe fn new(parameter: &'static Parameter, address: i64, length: Option<Value<'call>>) -> Self {
        // SAFETY: the caller's promise.
        Self { start: unsafe { Value::new(parameter, address) }, length }
    }

    #[inline(always)]
    pub fn is_null(self) -> bool {
        self.start.raw == 0
    }

    /// Whether this is a special address, such as `MPI_UNWEIGHTED`.
    #[inline(always)]
    pub fn is(self, constant: Constant) -> bool {
        self.start.is(constant)
    }

    /// The value of the parameter that the table names as the array's length.
    #[inline(always)]
    pub fn length(self) -> Result<usize> {
        let length = self.length.expect("the table gives the array a length").get()?;
        if length > 0 {
            self.start.not_null()?;
        }
        Ok(length)
    }

    /// Refuses an array whose length is less than `needed`.
    pub fn require_room(self, needed: usize) -> Result<()> {
        let length = self.length.expect("the table gives the array a length");
        if length.get::<usize>()? < needed {
            Err(length.reject(format_args!("but {needed} are needed")))
        } else {
            Ok(())
        }
    }

    #[inline(always)]
    pub fn at(self, index: usize) -> Result<Value<'call>> {
        // SAFETY: the application promises the array.
        Ok(unsafe { self.start.not_null()?.load(index) })
    }

    #[inline(always)]
    pub fn set(self, index: usize, value: impl Encode) -> Result<()> {
        // SAFETY: as in `at`.
        unsafe { self.start.not_null()?.store(index, value.encode(self.start.parameter)?) };
        Ok(())
    }

    pub fn read<T: Decode<'call>>(self, length: usize) -> Result<Vec<T>> {
        let locate = |index, error: Error| Error::new(error.class(), format_args!("at index {index}, {error}"));
        (0..length).map(|index| self.at(index)?.get().map_err(|error| locate(index, error))).collect()
    }

    /// Writes the values, or as many as fit if the table gives the array a length.
    pub fn write(self, values: impl IntoIterator<Item: Encode>) -> Result<()> {
        let room = self.length.map_or(Ok(usize::MAX), Value::get)?;
        values.into_iter().take(room).enumerate().try_for_each(|(index, value)| self.set(index, value))
    }

    /// Writes as much of the text as fits in `room` bytes with its terminator, and returns how much that is.
    pub fn write_text(self, text: impl AsRef<[u8]>, room: usize) -> Result<usize> {
        let Some(longest) = room.checked_sub(1) else { return Ok(0) };
        let text = &text.as_ref()[..text.as_ref().len().min(longest)];
        self.write(text.iter().chain([&0]).map(|&byte| i32::from(byte)))?;
        Ok(text.len())
    }

    /// The newer way to return a string: `size` gives the room, and gets the room that the whole text needs.
    pub fn write_sized_text(self, text: &str, size: Reference) -> Result<()> {
        self.write_text(text, size.get()?)?;
        size.set(text.len() + 1)
    }
}

impl<'call> Data<'call> {
    /// # Safety
    /// As for [`Value::new`].
    #[inline(always)]
    pub unsafe fn new(base: Value<'call>, count: Value<'call>, datatype: Value<'call>) -> Self {
        Self { base, count, datatype }
    }

    /// MPICH lets programs give no data the null datatype.
    #[inline(always)]
    fn committed(self) -> Result<Committed<'call>> {
        self.datatype.get().or_else(|error| {
            let is_nothing = self.count.raw == 0 && self.datatype.is_handle(Constant::MPI_DATATYPE_NULL);
            if is_nothing { Ok(Committed(Named::Byte.datatype())) } else { Err(error) }
        })
    }

    #[inline(always)]
    pub fn is_in_place(self) -> bool {
        self.base.is(Constant::MPI_IN_PLACE)
    }

    #[inline(always)]
    pub fn typed(self) -> Result<Typed> {
        self.base.typed(self.count.get()?, self.committed()?)
    }

    #[inline(always)]
    pub fn buffer(self) -> Result<Buffer> {
        let (count, Committed(datatype)) = (self.count.get()?, self.committed()?);
        self.base.check_buffer(count, datatype)?;
        // SAFETY: the count is checked, and the application promises the memory.
        Ok(unsafe { Buffer::typed(self.base.raw as *mut u8, count, datatype) })
    }
}

/// The types that a function can take an argument of each shape as.
pub trait Convert<Argument>: Sized {
    fn convert(argument: Argument) -> Result<Self>;
}

impl<'call, T: Decode<'call>> Convert<Value<'call>> for T {
    #[inline(always)]
    fn convert(value: Value<'call>) -> Result<T> {
        value.get()
    }
}

impl<'call, T: Decode<'call>> Convert<Array<'call>> for Vec<T> {
    fn convert(array: Array<'call>) -> Result<Self> {
        array.read(array.length()?)
    }
}

macro_rules! conversions {
    ($($argument:ident: $from:ident -> $to:ty = $conversion:expr;)*) => {$(
        impl<'call> Convert<$from<'call>> for $to {
            #[inline(always)]
            fn convert($argument: $from<'call>) -> Result<Self> {
                $conversion
            }
        }
    )*};
}

conversions! {
    reference: Reference -> Reference<'call> = Ok(reference);
    array: Array -> Array<'call> = Ok(array);
    data: Data -> Data<'call> = Ok(data);
    data: Data -> Buffer = data.buffer();
    data: Data -> Typed = data.typed();
    data: Data -> Option<Typed> = if data.is_in_place() { Ok(None) } else { data.typed().map(Some) };
}

/// The types that a function can return for an output.
pub trait Store {
    fn store(self, output: Reference) -> Result<()>;
}

impl<T: Encode> Store for T {
    #[inline(always)]
    fn store(self, output: Reference) -> Result<()> {
        output.set(self)
    }
}
